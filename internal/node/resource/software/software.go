// Package software is the Package and Repository kinds, on apt, dnf and apk.
package software

import (
	"context"
	"fmt"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// family is a package manager and its conventions.
type family struct {
	name, program string
	// open returns a resource.Skip on a machine that lacks the manager's database.
	open func(tools *tools) (manager, error)
	// databases are the files that change when packages do.
	databases []string
	// locks are held with fcntl, and flocks with flock, while the manager is at work.
	locks, flocks []string
	repositories  repositoryFormat
}

// familyOf goes by os-release, not by the tools that are there: Debian has rpm too. It may return nil.
func familyOf(h *host.Host) *family {
	release := h.OSRelease()
	for _, id := range append([]string{release.ID}, release.Like...) {
		switch id {
		case "debian", "ubuntu":
			return &aptFamily
		case "fedora", "rhel", "centos":
			return &dnfFamily
		case "alpine":
			return &apkFamily
		}
	}
	return nil
}

// Packages is the Package kind.
func Packages() resource.Kind {
	return resource.Kind{
		Open: func(_ context.Context, env *resource.Env) (resource.Provider, error) {
			family := familyOf(env.Host)
			if family == nil {
				return nil, resource.NoProvider(env.Host, manifest.TypePackage)
			}
			tools := &tools{Env: env, family: family}
			manager, err := family.open(tools)
			if err != nil {
				return nil, err
			}
			return &packages{tools: tools, manager: manager}, nil
		},
		Targets: func(h *host.Host, r *manifest.Resource) (found []engine.Target) {
			if len(r.Desired.(*manifest.Package).Answers) > 0 {
				found = append(found, engine.Target{Path: debconfAnswers})
			}
			if family := familyOf(h); family != nil {
				for _, path := range family.databases {
					found = append(found, engine.Target{Path: path})
				}
			}
			return found
		},
	}
}

// Repositories is the Repository kind.
func Repositories() resource.Kind {
	return resource.Kind{
		Open: func(_ context.Context, env *resource.Env) (resource.Provider, error) {
			family := familyOf(env.Host)
			if family == nil {
				return nil, resource.NoProvider(env.Host, manifest.TypeRepository)
			}
			return repositories{&tools{Env: env, family: family}}, nil
		},
		Files: func(h *host.Host, r *manifest.Resource) []string {
			if family := familyOf(h); family != nil {
				return family.repositories.paths(r.Desired.(*manifest.Repository).ID)
			}
			return nil
		},
	}
}

// checkWord refuses text that a tool could take for an option, a pattern or a path.
func checkWord(what, text, punctuation string) error {
	for i, r := range text {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune(punctuation, r)) {
			return fmt.Errorf("%q is not a valid %s: start with a letter or digit, and use only those and %s", text, what, punctuation)
		}
	}
	return nil
}
