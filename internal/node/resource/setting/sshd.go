package setting

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"kedge/internal/conffile"
	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	sshdDir     = "/etc/ssh"
	sshdConfig  = sshdDir + "/sshd_config"
	sshdTimeout = time.Minute
	// maxIncluded ends the reading of files that include each other, which sshd refuses.
	maxIncluded = 1000
)

// directive is a line that sshd reads.
type directive struct {
	conffile.Directive
	// file has no links in it.
	file string
}

// configuration is all the lines that sshd reads, in its order.
type configuration struct {
	host *host.Host
	// settings are the manifest's, by their files. They count as applied, and ahead says that one is not yet.
	settings map[string][]*manifest.Setting
	ahead    bool

	top        string
	files      []string
	directives []directive
}

// checkSSHD fails if sshd would not use the keys that the Setting's file already has. What sshd answers depends
// only on its files, so it is asked after a change, and otherwise only if those give cause for doubt.
func (p provider) checkSSHD(ctx context.Context, setting *manifest.Setting, changed bool) error {
	own, err := p.Host.Resolve(setting.Path)
	if err != nil {
		return err
	}
	c, err := p.readConfiguration(own, path.Base(path.Dir(setting.Path)) == "sshd_config.d")
	if err != nil {
		return err
	}
	declared, _, err := setting.Apply("", setting.Entries)
	if err != nil {
		return err
	}
	wanted, _ := conffile.Directives(declared) // Apply has read it back
	canAsk, doubts := !c.ahead && p.Host.Has("sshd"), map[string]error{}
	for _, d := range wanted {
		switch doubt := c.doubt(own, d, wanted); {
		case doubt == nil:
		case !canAsk || len(d.Key) > 1: // sshd tells of a Match block only for one connection
			return doubt
		default:
			doubts[d.Key[0]] = doubt
		}
	}
	if !canAsk || !changed && len(doubts) == 0 {
		return nil
	}
	return p.askSSHD(ctx, c.top, declared, wanted, doubts)
}

// askSSHD compares what sshd makes of its configuration and of the declared keys alone, so that it does not
// matter how it spells a value.
func (p provider) askSSHD(ctx context.Context, top, declared string, wanted []conffile.Directive, doubts map[string]error) error {
	actual, err := p.effective(ctx, host.Command{}, top)
	if err != nil {
		return err
	}
	expected, err := p.effective(ctx, host.Command{Stdin: []byte(declared)}, "/dev/stdin")
	if err != nil {
		// Some keys are valid only beside others. Then the files alone must decide.
		expected = nil
	}
	for _, d := range wanted {
		switch keyword := d.Key[0]; {
		case expected != nil && slices.Equal(actual[keyword], expected[keyword]):
		case doubts[keyword] != nil:
			return fmt.Errorf("sshd -T disagrees: %w", doubts[keyword])
		case expected != nil:
			return fmt.Errorf("sshd -T disagrees: it has another value for %s", keyword)
		}
	}
	return nil
}

// effective returns the values that sshd prints for each keyword, sorted. -G is -T without the need for host keys,
// which OpenSSH has had since 9.3.
func (p provider) effective(ctx context.Context, command host.Command, file string) (map[string][]string, error) {
	command.Args, command.Timeout = []string{"sshd", "-G", "-f", file}, sshdTimeout
	output, err := p.Host.Run(ctx, command)
	if exit, failed := errors.AsType[*host.ExitError](err); failed && strings.Contains(string(output.Stderr)+exit.Tail(), "option -- G") {
		command.Args[1] = "-T"
		output, err = p.Host.Run(ctx, command)
		// RHEL and Alpine make the keys when the service first starts.
		if err != nil && strings.Contains(string(output.Stderr), "no hostkeys available") {
			return nil, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot ask sshd for its settings: %w", err)
	}
	values := map[string][]string{}
	for _, line := range slices.Sorted(strings.Lines(strings.ToLower(string(output.Stdout)))) {
		keyword, value, _ := strings.Cut(line, " ")
		values[keyword] = append(values[keyword], value)
	}
	return values, nil
}

// readConfiguration starts at sshd's usual file. Any other that this does not include is the configuration of
// another sshd, unless it is a drop-in.
func (p provider) readConfiguration(own string, dropIn bool) (*configuration, error) {
	settings := map[string][]*manifest.Setting{}
	for _, r := range p.Manifest.Resources {
		if setting, is := r.Desired.(*manifest.Setting); is && setting.Format == conffile.SSHD && r.Err == nil && !r.ReportDrift {
			file, _ := p.Host.Resolve(setting.Path) // its own look reports the error
			settings[file] = append(settings[file], setting)
		}
	}
	c := &configuration{host: p.Host, settings: settings, top: sshdConfig}
	if err := c.read(sshdConfig, nil); slices.Contains(c.files, own) || dropIn && len(c.files) > 0 {
		return c, err
	}
	c = &configuration{host: p.Host, settings: settings, top: own}
	return c, c.read(own, nil)
}

// read adds a file that is included from within a Match block, or from none.
func (c *configuration) read(name string, block conffile.Key) error {
	if info, err := c.host.Stat(name); err != nil || !info.IsFile() {
		return err
	}
	file, err := c.host.Resolve(name)
	if err != nil {
		return err
	}
	if c.files = append(c.files, file); len(c.files) > maxIncluded {
		return fmt.Errorf("%s leads to more than %d files, or includes itself", c.top, maxIncluded)
	}
	data, err := c.host.ReadFile(file)
	if err != nil {
		return err
	}
	text := string(data)
	for _, setting := range c.settings[file] {
		if next, changed, _ := setting.Apply(text, setting.Entries); changed != nil {
			text, c.ahead = next, true
		}
	}
	directives, err := conffile.Directives(text)
	if err != nil {
		return fmt.Errorf("sshd reads %s too, which has a fault in %w", name, err)
	}
	for _, d := range directives {
		if len(d.Key) == 1 {
			d.Key = slices.Concat(block, d.Key)
		}
		c.directives = append(c.directives, directive{d, file})
		if last := len(d.Key) - 1; d.Key[last] == "include" {
			if err := c.include(d.Value, d.Key[:last]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *configuration) include(patterns string, block conffile.Key) error {
	for pattern := range strings.FieldsSeq(strings.ReplaceAll(patterns, `"`, "")) {
		if !path.IsAbs(pattern) {
			pattern = path.Join(sshdDir, pattern)
		}
		for _, name := range c.glob(path.Clean(pattern)) {
			if err := c.read(name, block); err != nil {
				return err
			}
		}
	}
	return nil
}

// glob is sorted, and leaves out hidden files, as glob(3) does.
func (c *configuration) glob(pattern string) (names []string) {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}
	}
	base := path.Base(pattern)
	for _, dir := range c.glob(path.Dir(pattern)) {
		entries, _ := c.host.List(dir) // sshd too passes over what is missing
		for _, entry := range slices.Sorted(slices.Values(entries)) {
			if matches, _ := path.Match(base, entry); matches && (entry[0] != '.' || base[0] == '.') {
				names = append(names, path.Join(dir, entry))
			}
		}
	}
	return names
}

// doubt says what may keep sshd from using one of the wanted lines of a file, or is nil.
func (c *configuration) doubt(own string, d conffile.Directive, wanted []conffile.Directive) error {
	if !slices.Contains(c.files, own) {
		return fmt.Errorf("%s does not include %s", c.top, own)
	}
	for _, other := range c.directives {
		if !slices.Equal(other.Key, d.Key) {
			continue
		}
		agrees := other.file == own || slices.ContainsFunc(wanted, func(w conffile.Directive) bool { return slices.Equal(w.Key, d.Key) && w.Value == other.Value })
		switch {
		case !agrees && d.AddsUp():
			return fmt.Errorf("line %d of %s adds to %s", other.Line, other.file, d.Key)
		case !agrees:
			return fmt.Errorf("line %d of %s sets %s first, and wins", other.Line, other.file, d.Key)
		case !d.AddsUp():
			return nil
		}
	}
	return nil
}
