// Package setting manages some keys of configuration files that otherwise belong to somebody else.
package setting

import (
	"context"
	"fmt"
	"slices"

	"kedge/internal/conffile"
	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
	"kedge/internal/phrase"
)

// Kind implements Setting.
func Kind() resource.Kind {
	return resource.Kind{
		Open: resource.Always(func(env *resource.Env) provider { return provider{resource.PosixFiles{Env: env}} }),
	}
}

type provider struct{ resource.PosixFiles }

// overrideRemovers are the types whose change may take away a line that sshd reads first.
var overrideRemovers = []manifest.Type{
	manifest.TypePackage, manifest.TypeDirectory, manifest.TypeFile, manifest.TypeSymlink, manifest.TypeLine, manifest.TypeBlock,
	manifest.TypeSetting, manifest.TypeExec, manifest.TypeScript,
}

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	setting := request.Desired.(*manifest.Setting)
	var changed []conffile.Key
	edit := func(path, text string) (next string, err error) {
		if next, changed, err = setting.Apply(text, setting.Entries); err != nil {
			return "", refusal(setting, err)
		}
		return next, p.checkOutsideBlocks(setting, path, text, next, changed)
	}
	difference, err := partial.Look(p.Env, request.Resource, edit, func() string { return list(changed) + " in " + setting.Path })
	// In a plan, an earlier step may yet take away what overrides a key.
	if err == nil && difference.Apply == nil && setting.Format == conffile.SSHD &&
		!p.Awaits(overrideRemovers...) {
		err = p.checkSSHD(ctx, setting, request.Verify)
	}
	return difference, err
}

// checkOutsideBlocks refuses a key in a section or a mapping that a Block opens. When the Block changed or went,
// the key would land in another one, or break the file.
func (p provider) checkOutsideBlocks(setting *manifest.Setting, path, text, next string, changed []conffile.Key) error {
	if len(changed) == 0 {
		return nil
	}
	entries := slices.DeleteFunc(slices.Clone(setting.Entries), func(e conffile.Entry) bool {
		return !slices.ContainsFunc(changed, func(key conffile.Key) bool { return slices.Equal(key, e.Key) })
	})
	for _, r := range partial.Blocks(p.Env, path) {
		block := r.Desired.(*manifest.Block)
		before, after := partial.Without(block, text), partial.Without(block, next)
		if _, _, err := setting.Apply(before, nil); err != nil || before == after {
			continue // the file needs the Block anyway, or partial.Look refuses the edit
		}
		if _, astray, err := setting.Apply(after, entries); err != nil || astray != nil {
			return refusal(setting, fmt.Errorf("a key would lie in a section that %s opens; put it into that Block", r.Ref))
		}
	}
	return nil
}

func refusal(setting *manifest.Setting, err error) error {
	return fmt.Errorf("cannot edit %s, so it is unchanged: %w", setting.Path, err)
}

// list names the first few keys.
func list(keys []conffile.Key) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	return phrase.Few(names, 5, ", ")
}
