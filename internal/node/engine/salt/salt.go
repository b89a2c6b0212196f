// Package salt applies a release with the machine's salt-call, masterless and apart from /etc/salt.
package salt

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

// DefaultProgram is where Salt's packages put salt-call.
const DefaultProgram = "/usr/bin/salt-call"

// New returns the Salt engine. An empty program means DefaultProgram.
func New(machine *host.Host, state *host.State, program string) engine.Engine {
	return external.Tool{
		Name: protocol.EngineSalt, Host: machine, State: state, Program: program, Default: DefaultProgram,
		Entry: release.SaltTop, Check: checkPillar, Apply: highstate,
	}
}

func checkPillar(pillar protocol.Values) error {
	for _, key := range []string{"include", "_errors"} {
		if _, ok := pillar[key]; ok {
			return fmt.Errorf("the values have the key %q at their top, which has a meaning of its own in pillar: rename it", key)
		}
	}
	return nil
}

func highstate(ctx context.Context, run *external.Run) ([]protocol.Unit, error) {
	if err := configure(run); err != nil {
		return nil, fmt.Errorf("cannot configure Salt: %w", err)
	}
	if err := switchRelease(ctx, run); err != nil {
		return nil, fmt.Errorf("cannot load the release into Salt: %w", err)
	}
	defer os.Remove(filepath.Join(run.Home, "cache", "highstate.cache.p")) // the rendered states, with their secrets
	args := []string{"state.highstate"}
	if run.Plan {
		args = append(args, "test=True")
	}
	output, err := call(ctx, run, args...)
	return readResult(run, output, err)
}

func call(ctx context.Context, run *external.Run, args ...string) (host.Output, error) {
	options := []string{"--local", "--config-dir", filepath.Join(run.Home, "conf"), "--out=json", "--retcode-passthrough"}
	return run.Exec(ctx, nil, append(options, args...)...)
}

// configure writes the minion's settings and the pillar. The directory of the settings outlives the pass,
// because grains.present keeps its grains there.
func configure(run *external.Run) error {
	facts, pillarDir, cache := orEmpty(run.Facts), filepath.Join(run.Scratch, "pillar"), filepath.Join(run.Home, "cache")
	minion, err := json.MarshalIndent(map[string]any{
		"id":           run.Host,
		"file_client":  "local",
		"file_roots":   map[string][]string{"base": {run.Dir}},
		"pillar_roots": map[string][]string{"base": {pillarDir}},
		"grains":       map[string]any{"durantic": facts, "kedge": facts},

		"cachedir":          cache,
		"extension_modules": filepath.Join(cache, "extmods"),
		"pki_dir":           filepath.Join(run.Home, "pki"),
		"sock_dir":          filepath.Join(run.Scratch, "sock"),
		"pidfile":           filepath.Join(run.Scratch, "pid"),
		"log_file":          filepath.Join(run.Scratch, "log"), // not kept, since it is not redacted

		"fileserver_list_cache_time": 0,
		"enable_fqdns_grains":        false, // they wait on DNS
		"metadata_server_grains":     false,
		"pillar_mask_output":         false, // or Salt 3008 gives asterisks to modules that read pillar
	}, "", " ")
	if err != nil {
		return err
	}
	pillar, err := json.Marshal(orEmpty(run.Values))
	if err != nil {
		return err
	}
	return external.WriteFiles(map[string][]byte{
		filepath.Join(run.Home, "conf", "minion"): minion,
		filepath.Join(pillarDir, "top.sls"):       []byte("base:\n  '*':\n    - values\n"),
		// This renderer evaluates no braces and guesses no types.
		filepath.Join(pillarDir, "values.sls"): append([]byte("#!json\n"), pillar...),
	})
}

func orEmpty(object protocol.Values) protocol.Values {
	if object == nil {
		return protocol.Values{}
	}
	return object
}

// switchRelease drops what Salt has cached of another release, and loads this one's own modules. A highstate
// would load them too late for top.sls. Downloads stay cached, or archives would be extracted again.
func switchRelease(ctx context.Context, run *external.Run) error {
	marker := filepath.Join(run.Home, "release")
	if cached, _ := os.ReadFile(marker); string(cached) == run.Dir {
		return nil
	}
	for _, stale := range []string{"release", "cache/roots", "cache/file_lists", "cache/files", "cache/extmods"} {
		if err := os.RemoveAll(filepath.Join(run.Home, stale)); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(run.Dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, isModuleDir) {
		if _, err := call(ctx, run, "saltutil.sync_all"); err != nil {
			return err
		}
	}
	return external.WriteFiles(map[string][]byte{marker: []byte(run.Dir)})
}

func isModuleDir(entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), "_") && !entry.Type().IsRegular()
}
