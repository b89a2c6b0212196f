package fleet

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"kedge/internal/schema"
	"kedge/internal/values"
)

// Report is what Validate found.
type Report struct {
	Hosts  int `json:"hosts"`
	Layers int `json:"layers"`
	// Resources counts the documents that declare one.
	Resources int      `json:"resources"`
	Errors    Problems `json:"errors"`
	Warnings  Problems `json:"warnings"`
	// Unchecked names the keys that templates read and that nothing here gives, such as facts.ipv4.
	Unchecked []string `json:"unchecked"`
}

// Err returns the errors, or nil if there are none.
func (r *Report) Err() error { return r.Errors.err() }

// anyHost stands for the machine that a fleet without Host documents is applied to.
const anyHost = "any-host"

// Validate loads a repository and resolves every host, or only target.Host if that is set. The target's labels,
// values and facts apply to each. While its Values or Facts are nil, keys that they might hold are
// unchecked rather than missing.
func Validate(fsys fs.FS, target Target) *Report {
	return validate(fsys, func(r *Repository, report *Report) { r.validateHosts(target, report) })
}

// ValidateMachines is Validate for enrolled machines, each with its own labels, values and facts.
func ValidateMachines(fsys fs.FS, machines []Target) *Report {
	return validate(fsys, func(r *Repository, report *Report) {
		outcomes, _ := r.evaluateAll(machines, unknownMachineFacts)
		report.addHosts(machines, outcomes)
	})
}

func validate(fsys fs.FS, checkHosts func(*Repository, *Report)) *Report {
	report := &Report{Errors: Problems{}, Warnings: Problems{}, Unchecked: []string{}}
	r, problems, err := load(fsys)
	if err != nil {
		report.fail(err)
		return report
	}
	report.Layers = len(r.layers)
	report.Resources = len(r.declarations())
	report.Errors = append(append(report.Errors, problems...), r.checkContent()...)
	report.Warnings = slices.Concat(r.warnings, r.checkValues(), r.checkArguments())
	checkHosts(r, report)
	// A fault of the files comes first, so it is the one that stays if hosts repeat it.
	report.Errors = append(Problems{}, r.certain(report.Errors).sorted()...)
	report.Warnings = append(Problems{}, r.certain(report.Warnings).sorted()...)
	return report
}

func (r *Report) fail(err error) {
	if problems, are := errors.AsType[Problems](err); are {
		r.Errors = append(r.Errors, problems...)
		return
	}
	r.Errors = append(r.Errors, Problem{Message: err.Error()})
}

// checkContent looks at every file that is named, also by a setting that no host ends up with.
func (r *Repository) checkContent() Problems {
	var settings []*setting
	for _, d := range r.declarations() {
		for _, s := range d.settings {
			if s.isPath() && s.value != nil {
				settings = append(settings, s)
			}
		}
	}
	problems := make([]Problems, len(settings))
	inParallel(len(settings), func(i int) {
		s, name := settings[i], settings[i].value.(string)
		if s.field.Use == schema.TemplateFile {
			r.files.templateText(s, s.pathTo(name), &problems[i])
		} else if _, err := r.files.source(s, name); err != nil {
			problems[i].add(s.at, "%s %v", s.field.Name, err)
		}
	})
	return slices.Concat(problems...)
}

// checkValues catches a habit from the control plane, whose values may name secrets.
func (r *Repository) checkValues() (warnings Problems) {
	for _, layer := range r.layers {
		if len(layer.values) == 0 {
			continue
		}
		if references, _ := values.References(layer.values); len(references) > 0 {
			warnings.add(layer.at, "the values of layer %s hold {{ %s }}, which stays as it is written: inserted text is never evaluated", layer.name, references[0])
		}
	}
	return warnings
}

// outcome is the little that Validate keeps of a host's evaluation.
type outcome struct {
	err                error
	layers             []*layer
	problems, warnings Problems
	unknown            []string
}

// hostsOf lists the hosts that a command about the whole fleet looks at, and what it cannot know of them.
func (r *Repository) hostsOf(target Target) ([]string, mode) {
	switch {
	case target.Host != "":
		return []string{target.Host}, target.offline()
	case len(r.hosts) == 0:
		return []string{anyHost}, target.offline() | unknownLabels
	}
	return r.Hosts(), target.offline()
}

// evaluateAll stops early, and says so, once a host has gone past a limit.
func (r *Repository) evaluateAll(targets []Target, mode mode) (outcomes []outcome, stopped bool) {
	outcomes = make([]outcome, len(targets))
	var pastLimit atomic.Bool
	inParallel(len(targets), func(i int) {
		if pastLimit.Load() {
			return
		}
		h, err := r.host(targets[i], mode|contentUnused)
		if outcomes[i].err = err; err != nil {
			return
		}
		e := r.evaluate(h, inOrder)
		outcomes[i] = outcome{nil, h.stack.layers, slices.Concat(e.problems, e.refusals, e.missingData()), slices.Concat(e.warnings, e.graph.warnings, e.checkArguments()), e.unknown}
		if slices.ContainsFunc(e.problems, func(p Problem) bool { return p.pastLimit }) {
			pastLimit.Store(true)
		}
	})
	return outcomes, pastLimit.Load()
}

// missingData finds the secrets and variables that the host's values or resources name, and that do not exist.
func (e *evaluation) missingData() (problems Problems) {
	target := e.host.target
	for _, ref := range target.Undefined {
		problems.add(Position{}, "the server's values name %s, which has no value", ref)
	}
	if target.HasSecret == nil {
		return problems
	}
	for _, in := range e.graph.instances {
		for _, name := range e.secretsOf(in) {
			if !target.HasSecret(name) {
				problems.add(in.position("content"), "%s needs the secret %s, which has no value%s", in.ref, name, e.uses.trail(in.ref.Use))
			}
		}
	}
	return problems
}

func (r *Repository) validateHosts(target Target, report *Report) {
	names, mode := r.hostsOf(target)
	targets := slices.Repeat([]Target{target}, len(names))
	for i, name := range names {
		targets[i].Host = name
	}
	outcomes, stopped := r.evaluateAll(targets, mode)
	if mode&unknownLabels != 0 {
		report.addImagined(outcomes[0], len(outcomes[0].layers) < len(r.layers))
		return
	}
	matched := report.addHosts(targets, outcomes)
	for _, layer := range r.layers {
		byControlPlane := slices.ContainsFunc(layer.match, func(t term) bool { return isControlPlaneLabel(t.label) })
		if !matched[layer] && !byControlPlane && target.Host == "" && !stopped {
			report.Warnings.addMendable(layer.at, "layer %s matches no host", layer.name)
		}
	}
}

// addImagined only warns of what a real machine's labels could mend by matching more layers.
func (r *Report) addImagined(o outcome, couldMatchMore bool) {
	for _, problem := range o.problems {
		if problem.mendable && couldMatchMore {
			problem.Message += " (on a host with no labels)"
			r.Warnings = append(r.Warnings, problem)
		} else {
			r.Errors = append(r.Errors, problem)
		}
	}
	r.Warnings, r.Unchecked = append(r.Warnings, o.warnings...), sortedSet(append(r.Unchecked, o.unknown...))
}

// addHosts returns the layers that matched.
func (r *Report) addHosts(targets []Target, outcomes []outcome) map[*layer]bool {
	r.Hosts = len(targets)
	matched, unchecked := map[*layer]bool{}, map[string]bool{}
	var failures, warnings grouping
	for i, o := range outcomes {
		if o.err != nil {
			r.fail(o.err)
		}
		for _, layer := range o.layers {
			matched[layer] = true
		}
		for _, key := range o.unknown {
			if !unchecked[key] {
				unchecked[key], r.Unchecked = true, append(r.Unchecked, key)
			}
		}
		failures.add(targets[i].Host, o.problems)
		warnings.add(targets[i].Host, o.warnings)
	}
	slices.Sort(r.Unchecked)
	r.Errors, r.Warnings = append(r.Errors, failures.problems...), append(r.Warnings, warnings.problems...)
	return matched
}

// grouping lists a problem once, with its hosts, even if its message quotes each host's name.
type grouping struct {
	problems Problems
	index    map[groupKey]int
}

type groupKey struct {
	at      Position
	message string
}

func (g *grouping) add(host string, problems Problems) {
	if g.index == nil {
		g.index = map[groupKey]int{}
	}
	for _, problem := range problems {
		exact := groupKey{problem.Position, problem.Message}
		general := groupKey{problem.Position, strings.ReplaceAll(problem.Message, host, "\x00")}
		i, known := g.index[exact]
		if !known {
			i, known = g.index[general]
		}
		if !known {
			i, g.problems = len(g.problems), append(g.problems, problem)
			g.index[exact], g.index[general] = i, i
		}
		if p := &g.problems[i]; len(p.Hosts) == 0 || p.Hosts[len(p.Hosts)-1] != host {
			p.Hosts = append(p.Hosts, host)
		}
	}
}
