package validate

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const nginxDir = "/etc/nginx"

// entry is a file (content is set), a link (target is set) or else a directory.
type entry struct {
	content func() ([]byte, error)
	target  string
}

// validateNginxTree tests a copy of nginx's directory as the pass would leave it. A virtual host
// means nothing by itself, and may be valid only with another file or link of the same pass.
func (p judge) validateNginxTree(ctx context.Context) error {
	if err := p.available("nginx"); err != nil {
		return err
	}
	tree, err := p.nextNginxTree()
	if err != nil {
		return err
	}
	return p.inScratch(nginxDir, func(scratch string) error {
		if err := p.copyNginxTree(tree, scratch); err != nil {
			return err
		}
		err := p.run(ctx, nil, "nginx", "-t", "-q", "-c", scratch+"/nginx.conf")
		if exit, ok := errors.AsType[*host.ExitError](err); ok {
			exit.Stderr = bytes.ReplaceAll(exit.Stderr, []byte(scratch), []byte(nginxDir))
			return p.discreetNginx(exit, tree)
		}
		return err
	})
}

func (p judge) nextNginxTree() (map[string]entry, error) {
	dir, err := p.Host.Resolve(nginxDir)
	if err != nil {
		return nil, err
	}
	tree := map[string]entry{}
	err = p.Host.Walk(dir, func(name string, info host.Info) error {
		found := entry{target: info.Target}
		if info.IsFile() {
			found.content = func() ([]byte, error) { return p.Host.ReadFile(name) }
		}
		tree[nginxDir+strings.TrimPrefix(name, dir)] = found
		return nil
	})
	for _, r := range p.Manifest.Resources {
		if r.Err != nil {
			continue
		}
		switch desired := r.Desired.(type) {
		case *manifest.File:
			if desired.Absent {
				delete(tree, desired.Path)
			} else if desired.Content != nil {
				tree[desired.Path] = entry{content: desired.Content.Bytes}
			}
		case *manifest.Symlink:
			if tree[desired.Path] = (entry{target: desired.Target}); desired.Absent {
				delete(tree, desired.Path)
			}
		}
	}
	// A file that is only edited is not in the manifest.
	for _, file := range p.batch {
		if file.Content != nil {
			tree[file.Path] = entry{content: file.Content.Bytes}
		}
	}
	maps.DeleteFunc(tree, func(name string, _ entry) bool { return name == nginxDir || !host.Within(name, nginxDir) })
	return tree, err
}

// copyNginxTree also redirects the tree's absolute references to itself.
func (p judge) copyNginxTree(tree map[string]entry, scratch string) error {
	redirect := strings.NewReplacer(nginxDir+"/", scratch+"/")
	var files []*host.Staged
	links := map[string]string{}
	for name, found := range tree {
		switch name = path.Join(scratch, strings.TrimPrefix(name, nginxDir)); {
		case found.target != "":
			links[name] = redirect.Replace(found.target)
		case found.content != nil:
			data, err := found.content()
			if err != nil {
				return err
			}
			staged, err := p.Host.Stage(name, strings.NewReader(redirect.Replace(string(data))), host.Attrs{})
			if err != nil {
				return err
			}
			files = append(files, staged)
		default:
			if err := p.Host.Mkdir(name, host.Attrs{}); err != nil {
				return err
			}
		}
	}
	if err := p.Host.Commit(files...); err != nil {
		return err
	}
	// Links come last, and never replace a directory, so that no copy is written through one.
	for name, target := range links {
		if info, _ := p.Host.Lstat(name); !info.IsDir() {
			if err := p.Host.Symlink(name, target, host.Attrs{}); err != nil {
				return err
			}
		}
	}
	return nil
}
