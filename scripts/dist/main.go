// Command dist builds static binaries and deb, rpm and apk packages. Run it from the root of the checkout:
//
//	go run ./scripts/dist
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"kedge/internal/cli"
	servercli "kedge/internal/server/cli"
)

const (
	nfpm    = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"
	sources = "deploy/packages"
)

// product is what the package template is filled from.
type product struct {
	Program, Service, Description string
	Server                        bool
	Version, Arch                 string
	// Stage holds what is generated for the package, and Binary is the program.
	Stage, Binary string
}

type release struct {
	out, version, commit string
	arches, formats      []string
}

func main() {
	out := flag.String("out", "dist", "the `directory` to write to")
	version := flag.String("version", "", "the `version`; by default the commit's tag")
	arches := flag.String("arch", "amd64,arm64", "the `architectures`")
	formats := flag.String("formats", "deb,rpm,apk", "the package `formats`")
	flag.Parse()
	r := release{out: *out, version: *version, arches: strings.Split(*arches, ","), formats: strings.Split(*formats, ",")}
	if err := r.build(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) build() (err error) {
	if r.commit, err = git("rev-parse", "HEAD"); err != nil {
		return err
	}
	if r.version == "" {
		if r.version, err = versionOfCheckout(); err != nil {
			return err
		}
	}
	stage, err := os.MkdirTemp("", "kedge-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	return errors.Join(
		r.pack(cli.Root(), product{Service: "kedge-agent"}, stage),
		r.pack(servercli.Root(), product{Service: "kedge-server", Server: true}, stage),
	)
}

// versionOfCheckout is the commit's tag. Without one it is a form that dpkg, rpm and apk all accept.
func versionOfCheckout() (string, error) {
	if tag, err := git("describe", "--tags", "--exact-match", "--match", "v[0-9]*"); err == nil {
		return tag, nil
	}
	commits, err := git("rev-list", "--count", "HEAD")
	return "v0.0.0-pre" + commits, err
}

func (r release) pack(root *cobra.Command, p product, stage string) error {
	p.Program, p.Description, p.Version = root.Name(), fmt.Sprintf("%q", root.Short), r.version
	p.Stage = filepath.Join(stage, p.Program)
	if err := errors.Join(writeManuals(root, p.Stage), writeScripts(p)); err != nil {
		return err
	}
	for _, p.Arch = range r.arches {
		p.Binary = filepath.Join(r.out, "linux-"+p.Arch, p.Program)
		stamp := fmt.Sprintf("-s -w -X kedge/internal/version.version=%s -X kedge/internal/version.commit=%s", r.version, r.commit)
		err := run([]string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + p.Arch}, "build", "-trimpath", "-ldflags", stamp, "-o", p.Binary, "./cmd/"+p.Program)
		if err != nil {
			return err
		}
		config := filepath.Join(p.Stage, "nfpm.yaml")
		if err := writeConfig(config, p); err != nil {
			return err
		}
		for _, format := range r.formats {
			if err := run(nil, "run", nfpm, "package", "--config", config, "--packager", format, "--target", r.out); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeManuals(root *cobra.Command, stage string) error {
	pages := filepath.Join(stage, "man")
	if err := os.MkdirAll(pages, 0o755); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Kedge", Manual: "Kedge manual"}, pages),
		root.GenBashCompletionFileV2(filepath.Join(stage, "bash"), true),
		root.GenZshCompletionFile(filepath.Join(stage, "zsh")),
		root.GenFishCompletionFile(filepath.Join(stage, "fish"), true),
	)
}

func writeScripts(p product) error {
	for _, name := range []string{"installed.sh", "removing.sh"} {
		script, err := os.ReadFile(filepath.Join(sources, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(p.Stage, name), []byte(strings.ReplaceAll(string(script), "@SERVICE@", p.Service)), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func writeConfig(path string, p product) error {
	config, err := template.ParseFiles(filepath.Join(sources, "nfpm.yaml.tmpl"))
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(config.Execute(file, p), file.Close())
}

func git(args ...string) (string, error) {
	output, err := exec.Command("git", args...).Output()
	if err != nil {
		return "", fmt.Errorf("cannot run git %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

// run runs the go command.
func run(env []string, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cannot run go %s: %w", strings.Join(args, " "), err)
	}
	return nil
}
