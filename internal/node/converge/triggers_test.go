package converge_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kedge/internal/manifest"
	"kedge/internal/node/converge"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// world is a provider for every type, whose resources are either stale or not.
type world struct {
	host  *host.Host
	state *host.State
	stale map[string]bool
	// outcome is called in place of success.
	outcome map[string]func() error
	log     []string
}

func newWorld(t *testing.T, stale ...string) *world {
	h, err := host.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	state, err := host.OpenState(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	w := &world{host: h, state: state, stale: map[string]bool{}, outcome: map[string]func() error{}}
	for _, name := range stale {
		w.stale[name] = true
	}
	return w
}

func (*world) Name() string { return "test" }

func (w *world) Look(_ context.Context, request resource.Request) (resource.Difference, error) {
	name := request.Ref.Name
	if !w.stale[name] && request.Trigger == resource.NoTrigger {
		return resource.Difference{}, nil
	}
	return resource.Difference{Action: protocol.ActionUpdate, Apply: func(context.Context) error {
		w.log = append(w.log, []string{"", "reload:", "restart:"}[request.Trigger]+name)
		if outcome := w.outcome[name]; outcome != nil {
			delete(w.outcome, name)
			return outcome()
		}
		delete(w.stale, name)
		return nil
	}}, nil
}

type batchingWorld struct{ *world }

func (w batchingWorld) ApplyAll(ctx context.Context, changes []*resource.Change) {
	w.log = append(w.log, "(")
	resource.Together{}.ApplyAll(ctx, changes)
	w.log = append(w.log, ")")
}

// load starts afresh each time, as a new process would.
func (w *world) load(t rapid.TB, resources ...*manifest.Resource) *converge.Program {
	kinds := map[manifest.Type]resource.Kind{}
	for _, kind := range manifest.Types {
		kinds[kind] = resource.Kind{Open: resource.Always(func(*resource.Env) *world { return w })}
	}
	kinds[manifest.TypePackage] = resource.Kind{Open: resource.Always(func(*resource.Env) batchingWorld { return batchingWorld{w} })}
	program, err := converge.New(w.host, w.state, kinds).Load(&manifest.Manifest{Resources: resources})
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// expect makes a pass, and compares what was applied in it.
func (w *world) expect(t *testing.T, program *converge.Program, options engine.Options, want string) protocol.Pass {
	t.Helper()
	w.log = nil
	pass, err := program.Run(t.Context(), options)
	if got := strings.Join(w.log, " "); err != nil || got != want {
		t.Errorf("applied %q, want %q: %v", got, want, err)
	}
	return pass
}

func declare(kind manifest.Type, name string, requires ...*manifest.Resource) *manifest.Resource {
	r := &manifest.Resource{Ref: manifest.Ref{Type: kind, Name: name}, Desired: &manifest.Check{}}
	for _, other := range requires {
		r.Requires = append(r.Requires, other.Ref)
	}
	return r
}

// web is a service that reloads on "site" and restarts on "unit".
func web() []*manifest.Resource {
	site, unit, service := declare(manifest.TypeFile, "site"), declare(manifest.TypeFile, "unit"), declare(manifest.TypeService, "web")
	service.ReloadOn, service.RestartOn = []manifest.Ref{site.Ref}, []manifest.Ref{unit.Ref}
	return []*manifest.Resource{site, unit, service}
}

var whole = engine.Options{}

func TestTriggersFireOnceAndARestartCoversAReload(t *testing.T) {
	w := newWorld(t, "site", "unit")
	plan := w.expect(t, w.load(t, web()...), engine.Options{Plan: true}, "")
	if !slices.Equal(plan.Resources[0].Triggers, []string{"Service[web]"}) || !plan.Resources[2].Changed() {
		t.Errorf("the plan does not foresee the restart: %+v", plan)
	}
	w.expect(t, w.load(t, web()...), whole, "site unit restart:web")
	w.expect(t, w.load(t, web()...), whole, "")
}

func TestOwedRestartSurvives(t *testing.T) {
	t.Run("a crash right after the change", func(t *testing.T) {
		w := newWorld(t, "unit")
		w.outcome["unit"] = func() error { delete(w.stale, "unit"); panic("killed") }
		func() {
			defer func() { _ = recover() }()
			w.expect(t, w.load(t, web()...), whole, "a crash")
		}()
		w.expect(t, w.load(t, web()...), whole, "restart:web")
	})
	t.Run("its own failure, and a release without the service", func(t *testing.T) {
		w := newWorld(t, "unit")
		w.outcome["web"] = func() error { return errors.New("no") }
		w.expect(t, w.load(t, web()...), whole, "unit restart:web")
		w.expect(t, w.load(t), whole, "")
		w.expect(t, w.load(t, web()...), whole, "restart:web")
	})
	t.Run("being left alone", func(t *testing.T) {
		w := newWorld(t, "site")
		w.expect(t, w.load(t, web()...), engine.Options{Leave: map[string]string{"Service[web]": "paused"}}, "site")
		w.expect(t, w.load(t, web()...), whole, "reload:web")
	})
}

func TestChangeThatTouchedNothingOwesNothing(t *testing.T) {
	w := newWorld(t, "unit")
	w.outcome["unit"] = func() error { return resource.Untouched{Err: errors.New("invalid")} }
	w.expect(t, w.load(t, web()...), whole, "unit")
	delete(w.stale, "unit")
	w.expect(t, w.load(t, web()...), whole, "")
}

func TestOnlyFollowsTriggersAndRemembersFailures(t *testing.T) {
	w := newWorld(t, "site", "unit")
	program, site := w.load(t, web()...), engine.Options{Only: []string{"File[site]"}}
	w.expect(t, program, site, "site reload:web")
	w.outcome["unit"] = func() error { return errors.New("half done") }
	w.expect(t, program, whole, "unit")
	w.stale["site"] = true
	if pass := w.expect(t, program, site, "site"); pass.Resources[1].State != protocol.UnitBlocked {
		t.Errorf("the service is not blocked: %+v", pass)
	}
	w.expect(t, program, engine.Options{Only: []string{"File[unit]"}}, "unit restart:web")
}

func TestStoppedPassChangesNothingMoreAndFails(t *testing.T) {
	w := newWorld(t, "site", "unit")
	ctx, stop := context.WithCancel(t.Context())
	w.outcome["site"] = func() error { stop(); delete(w.stale, "site"); return nil }
	if pass, err := w.load(t, web()...).Run(ctx, whole); err != nil || pass.Outcome != protocol.OutcomeFailed || len(w.log) != 1 {
		t.Errorf("applied %q: %+v, %v", w.log, pass, err)
	}
}

func TestPackagesShareATransactionAndOnlyWhatTheyNeedGoesFirst(t *testing.T) {
	w := newWorld(t, "a", "b", "late", "preseed", "config")
	preseed := declare(manifest.TypeFile, "preseed")
	w.expect(t, w.load(t,
		declare(manifest.TypeFile, "config"), preseed,
		declare(manifest.TypePackage, "a"), declare(manifest.TypePackage, "b"), declare(manifest.TypePackage, "late", preseed),
	), whole, "( a b ) preseed ( late ) config")
}

func TestAccountsComeBeforeWhatNamesThemAndGoAfter(t *testing.T) {
	with := func(r *manifest.Resource, desired manifest.Desired) *manifest.Resource { r.Desired = desired; return r }
	w := newWorld(t, "key", "repository", "ann", "staff", "bob", "bobs")
	key := with(declare(manifest.TypeFile, "key"), &manifest.File{Path: "/key", Ownership: manifest.Ownership{Owner: "ann"}})
	w.expect(t, w.load(t,
		key, declare(manifest.TypeRepository, "repository", key),
		with(declare(manifest.TypeUser, "ann"), &manifest.User{Name: "ann", MemberOf: []string{"staff"}}),
		with(declare(manifest.TypeGroup, "staff"), &manifest.Group{Name: "staff"}),
		with(declare(manifest.TypeGroup, "bobs"), &manifest.Group{Name: "bob", Absent: true}),
		with(declare(manifest.TypeUser, "bob"), &manifest.User{Name: "bob", Absent: true, PrimaryGroup: "bob"}),
	), whole, "staff ann key repository bob bobs")
}

func TestInferredOrderNeverContradictsDeclaredOrder(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t)
	rapid.Check(t, func(t *rapid.T) {
		var resources []*manifest.Resource
		for i := range rapid.IntRange(1, 12).Draw(t, "count") {
			r := declare(manifest.TypeDirectory, fmt.Sprint(i))
			path := rapid.SampledFrom([]string{"/a", "/a/b", "/a/b/c", "/d"}).Draw(t, "path")
			if r.Desired = (&manifest.Directory{Path: path, Absent: rapid.Bool().Draw(t, "absent")}); rapid.Bool().Draw(t, "mount") {
				r.Ref.Type, r.Desired = manifest.TypeMount, &manifest.Mount{Path: path}
			}
			for _, earlier := range resources {
				if rapid.IntRange(0, 4).Draw(t, "edge") == 0 {
					r.Requires = append(r.Requires, earlier.Ref)
				}
			}
			resources, w.stale[r.Ref.Name] = append(resources, r), true
		}
		w.log = nil
		if _, err := w.load(t, rapid.Permutation(resources).Draw(t, "order")...).Run(t.Context(), whole); err != nil || len(w.log) != len(resources) {
			t.Fatalf("applied %q: %v", w.log, err)
		}
		for _, r := range resources {
			for _, needed := range r.Requires {
				if slices.Index(w.log, needed.Name) > slices.Index(w.log, r.Ref.Name) {
					t.Fatalf("%s came before %s", r.Ref, needed)
				}
			}
		}
	})
}
