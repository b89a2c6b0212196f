// Package validate has a program judge the next content of a file, before that takes its place.
package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const validatorTimeout = time.Minute

// errCannotValidate means that a root which is not live has no way to run a validator.
var errCannotValidate = errors.New("its validator cannot run in this root")

// judge validates one batch of files.
type judge struct {
	*resource.Env
	batch []*manifest.File
}

// Text judges what an edit would make of a file. path has no links in it. The results are those of Batch.
func Text(ctx context.Context, env *resource.Env, by manifest.Validation, path, text string, attrs host.Attrs) (remark string, err error) {
	file := &manifest.File{Path: path, Content: manifest.ContentOf([]byte(text)), Validation: by}
	if dir, err := env.Host.Resolve(nginxDir); err == nil && by.Validator == "nginx" && host.Within(path, dir) {
		file.Path = nginxDir + strings.TrimPrefix(path, dir)
	}
	staged, err := env.Stage(path, file.Content, attrs)
	if err != nil {
		return "", err
	}
	defer staged.Discard()
	return Batch(ctx, env, []*manifest.File{file})(file, staged)
}

// Batch returns the check of files that are staged together. Its remark, an addition to the reason of the
// change, says when a built-in validator could not run.
func Batch(ctx context.Context, env *resource.Env, files []*manifest.File) func(*manifest.File, *host.Staged) (remark string, err error) {
	p := judge{env, files}
	nginxTree := sync.OnceValue(func() error { return p.validateNginxTree(ctx) })
	units := sync.OnceValues(func() (map[*manifest.File]error, error) { return p.validateUnits(ctx) })
	return func(file *manifest.File, staged *host.Staged) (remark string, err error) {
		shown := staged.Path()
		switch {
		case file.ValidateCommand != nil:
			err = staged.Rehearse(func(name string) error {
				shown = name
				return p.probe(ctx, file.ValidateCommand, name)
			})
		case file.Validator == "sudoers":
			err = p.probe(ctx, []string{"visudo", "-c", "-f", "%s"}, staged.Path())
		case file.Validator == "sshd":
			err = p.validateSSHD(ctx, staged)
		case file.Validator == "systemd-unit":
			verdicts, failure := units()
			err = cmp.Or(failure, verdicts[file])
		case host.Within(file.Path, nginxDir):
			err = nginxTree()
		default:
			err = p.run(ctx, nil, "nginx", "-t", "-q", "-c", staged.Path())
		}
		if errors.Is(err, errCannotValidate) && file.ValidateCommand == nil {
			return " (not validated: " + file.Validator + " cannot be checked in this root)", nil
		}
		if err == nil {
			return "", nil
		}
		message := p.discreet(err, file.Path).Error()
		return "", fmt.Errorf("cannot validate %s, so it is unchanged: %s", file.Path, strings.ReplaceAll(message, shown, file.Path))
	}
}

// probe runs a validator that needs only the staged file, so that the machine's own program will do.
func (p judge) probe(ctx context.Context, template []string, staged string) error {
	resolved, err := p.Host.Resolve(staged)
	if err != nil {
		return err
	}
	ran, err := p.Probe(ctx, host.Command{Timeout: validatorTimeout}, func(root string) []string {
		args := make([]string, len(template))
		for i, arg := range template {
			args[i] = strings.ReplaceAll(arg, "%s", root+resolved)
		}
		return args
	})
	if !ran {
		return errCannotValidate
	}
	return err
}

// available is the error for a validator that reads more of the root than one file, and is not in it.
func (p judge) available(program string) error {
	if !p.Host.Live() && !p.Host.Has(program) {
		return errCannotValidate
	}
	return nil
}

func (p judge) run(ctx context.Context, env []string, args ...string) error {
	err := p.available(args[0])
	if err == nil {
		_, err = p.Host.Run(ctx, host.Command{Args: args, Env: env, Timeout: validatorTimeout})
	}
	return err
}

func (p judge) validateSSHD(ctx context.Context, staged *host.Staged) error {
	// Debian's sshd tests nothing without the directory that its service makes when it starts.
	const privilegeSeparation = "/run/sshd"
	if p.Host.Has("sshd") && !p.Host.Exists(privilegeSeparation) {
		if err := p.Host.Mkdir(privilegeSeparation, host.Attrs{}); err != nil {
			return err
		}
	}
	err := p.run(ctx, nil, "sshd", "-t", "-f", staged.Path())
	// sshd says this after reading the whole file. It is the file's fault only if the machine has keys:
	// RHEL and Alpine make them when the service first starts.
	if exit, ok := errors.AsType[*host.ExitError](err); ok && strings.Contains(exit.Tail(), "no hostkeys available") {
		names, _ := p.Host.List("/etc/ssh")
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "ssh_host_") }) {
			return nil
		}
	}
	return err
}

// inScratch lends use a private directory beside another.
func (p judge) inScratch(beside string, use func(scratch string) error) error {
	scratch := host.StagingPath(beside)
	if err := p.Host.RemoveAll(scratch); err != nil {
		return err
	}
	if err := p.Host.Mkdir(scratch, host.Attrs{NewMode: 0o700}); err != nil {
		return err
	}
	return errors.Join(use(scratch), p.Host.RemoveAll(scratch))
}
