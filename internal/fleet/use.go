package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"kedge/internal/fleet/template"
	"kedge/internal/schema"
)

// use is what the resources of a module read, for one instance that uses it. Hosts share it.
type use struct {
	module *module
	// The values keep the origins of their texts, and may hold entries that are unknown.
	name           any
	params, locals map[string]any
	// held says where they hold secrets.
	held []heldSecrets
	// encoded stands for each of the values in the fingerprint of a rendering.
	encoded map[placeKey][]byte

	// listed sets the rest, when the first host expands the use. path is its reference as text.
	listed  sync.Once
	path    string
	members []*merged
	// renderings has those of the members that depend on nothing but the use.
	renderings []atomic.Pointer[rendering]
}

type placeKey struct{ root, name string }

// heldSecrets are the secrets that went into the value at a place such as params.env.TOKEN.
type heldSecrets struct {
	place []string
	names []string
}

// frame is the data of the templates in a module.
type frame struct {
	// Data is the host's, of which a module sees the name and the facts.
	template.Data
	use *use
}

func (f *frame) Root(name string) any {
	switch name {
	case template.Name:
		return f.use.name
	case template.Params:
		return f.use.params
	case template.Locals:
		return f.use.locals
	case template.Host, template.Facts:
		return f.Data.Root(name)
	}
	return nil
}

func (f *frame) MayExist(ref template.Ref) bool {
	return ref.Root == template.Facts && f.Data.MayExist(ref)
}

// framed is the data of a resource in a use, or in a layer if that is nil.
func framed(data template.Data, u *use) template.Data {
	if u == nil {
		return data
	}
	return &frame{data, u}
}

// unframed undoes framed.
func unframed(data template.Data) (template.Data, *use) {
	if f, is := data.(*frame); is {
		return f.Data, f.use
	}
	return data, nil
}

// bind works out a use's parameters, and then its locals.
func (r renderer) bind(m *module) {
	u := &use{module: m, name: r.ref.Name, params: make(map[string]any, len(m.params)), locals: make(map[string]any, len(m.locals))}
	r.use = u
	if name := r.from.top().name.template; name != nil {
		if marked, _ := name.Marked(r.scope); template.IsMarked(marked) { // an error was the name's own
			u.name = marked
		}
	}
	data, _ := unframed(r.scope.Data)
	inner := r
	inner.scope, inner.within = &template.Scope{Data: framed(data, u)}, u
	inner.checkDistribution(m)
	for _, p := range m.params {
		u.params[p.Name] = r.bindParam(inner, p)
	}
	for _, l := range m.locals {
		// After a problem the locals would only add its consequences. A copy with masks for secrets needs them still.
		if _, concealed := data.(*concealing); len(r.problems) > 0 && !concealed {
			break
		}
		before := len(r.problems)
		u.locals[l.name] = inner.merger().merge([]offer{{nested: l.nested}}, []string{template.Locals, l.name})
		r.problems[before:].within(r.instance)
	}
	r.scope.Unknown = append(r.scope.Unknown, inner.scope.Unknown...)
	r.cost = costOf(inner.scope)
	u.encode()
}

func (r renderer) bindParam(inner renderer, p *param) any {
	m, place, before := r.use.module, []string{template.Params, p.Name}, len(r.problems)
	s := r.from.winner(p.Name)
	var offers []offer
	if s != nil {
		offers = r.from.offers(s)
	}
	if p.fallback != nil && (s == nil || p.Type == mapType) {
		fallback := p.fallback
		if fallback.templated {
			fallback = given(inner.merger().merge([]offer{{nested: fallback}}, place), fallback.at)
			r.problems[before:].within(r.instance)
		}
		offers = append(offers, offer{nested: fallback})
	}
	if offers == nil {
		r.problems.addMendable(r.from.top().at, "%s %v (%s defines it at %s)", r.ref, schema.Incomplete("desired."+p.Name), m.name, p.at)
		return nil
	}
	value := r.merger().merge(offers, place)
	if len(r.problems) > before {
		return value
	}
	value, err := p.check(value)
	if err != nil {
		r.problems.add(offers[0].at, "%s", p.fault(m, discreet(err, template.SecretPlaces(value, place) != nil)))
	}
	return value
}

// merger merges and fills in values that other templates will read.
func (r renderer) merger() *merger {
	key := func(t text) (any, error) {
		r.public = "a key"
		return r.run(t, t.template.Marked)
	}
	return &merger{evaluate: r.keep, key: key, problems: &r.problems, of: r.from.top()}
}

// keep evaluates a text whose value goes to a place of the use.
func (r renderer) keep(t text, place []string) (any, error) {
	unknown, deferred, secrets := len(r.scope.Unknown), r.scope.Deferred, len(r.secrets)
	value, err := r.run(t, t.template.Marked)
	if err != nil {
		return nil, err
	}
	if len(r.scope.Unknown) > unknown {
		value = template.Unknown{Key: slices.Min(r.scope.Unknown[unknown:]), Basis: digestOf([]byte(describeInputs(t.template, r.scope, nil)))}
	} else if r.scope.Deferred > deferred {
		value = template.Deferred(digestOf([]byte(describeInputs(t.template, r.scope, mask))))
	}
	if len(r.secrets) > secrets {
		r.hold(t, value, place, sortedSet(slices.Clone(r.secrets[secrets:])))
	}
	return value, nil
}

// hold notes where the secrets that a text names lie in its value, as exactly as can be told. A resource that
// reads another part of it is then not sensitive, and does not fail for want of them.
func (r renderer) hold(t text, value any, place, names []string) {
	if ref, is := t.alias(); is && r.within != nil && (ref.Root != template.Item || len(ref.Keys) > 0) {
		source, held := r.heldBehind(ref)
		for _, h := range held {
			r.use.held = append(r.use.held, heldSecrets{slices.Concat(place, h.place[min(len(source), len(h.place)):]), h.names})
		}
		return
	}
	places := template.SecretPlaces(value, place)
	if places == nil {
		places = [][]string{place}
	}
	for _, place := range places {
		r.use.held = append(r.use.held, heldSecrets{place, names})
	}
}

func (u *use) encode() {
	u.encoded = make(map[placeKey][]byte, len(u.params)+len(u.locals)+1)
	u.encoded[placeKey{root: template.Name}] = template.AppendMarked(nil, u.name)
	for root, values := range map[string]map[string]any{template.Params: u.params, template.Locals: u.locals} {
		for name, value := range values {
			encoded := template.AppendMarked(nil, value)
			for _, h := range u.held {
				if h.place[0] == root && h.place[1] == name {
					encoded = appendList(appendList(encoded, h.place, appendText), h.names, appendText)
				}
			}
			if len(encoded) > 2*sha256.Size {
				sum := sha256.Sum256(encoded)
				encoded = append([]byte{'#'}, sum[:]...)
			}
			u.encoded[placeKey{root, name}] = encoded
		}
	}
}

// appendInput encodes all that a reference to the name, the parameters or the locals can read.
func (u *use) appendInput(out []byte, ref template.Ref) []byte {
	switch {
	case ref.Root == template.Name:
		return append(out, u.encoded[placeKey{root: ref.Root}]...)
	case len(ref.Keys) > 0:
		return append(out, u.encoded[placeKey{ref.Root, ref.Keys[0]}]...)
	case ref.Root == template.Params:
		for _, p := range u.module.params {
			out = append(out, u.encoded[placeKey{ref.Root, p.Name}]...)
		}
		return out
	}
	for _, l := range u.module.locals {
		out = append(out, u.encoded[placeKey{ref.Root, l.name}]...)
	}
	return out
}

// secretsBehind names the secrets that a reference of a resource in a module may lead to.
func (r renderer) secretsBehind(ref template.Ref) (names []string) {
	if ref.NamesSecret {
		return r.within.secretOf(ref.Keys[0])
	}
	_, held := r.heldBehind(ref)
	for _, h := range held {
		names = append(names, h.names...)
	}
	return names
}

// heldBehind returns the place of the use that a reference reads, and the secrets at, above or below it.
func (r renderer) heldBehind(ref template.Ref) (place []string, held []heldSecrets) {
	if len(r.within.held) == 0 {
		return nil, nil
	}
	place = append([]string{ref.Root}, ref.Keys...)
	if ref.Root == template.Item && r.item != nil && (len(ref.Keys) == 0 || ref.Keys[0] == "value") {
		entry := r.entryRef()
		place = slices.Concat([]string{entry.Root}, entry.Keys, place[min(2, len(place)):])
	}
	for _, h := range r.within.held {
		if shared := min(len(h.place), len(place)); slices.Equal(h.place[:shared], place[:shared]) {
			held = append(held, h)
		}
	}
	return place, held
}

// entryRef is the place of an instance's item in the collection of its forEach.
func (in *instance) entryRef() template.Ref {
	ref := in.from.forEach.forEachRef()
	key, _ := template.Text(in.item["key"])
	ref.Keys = append(ref.Keys, key)
	return ref
}

// secretOf lists the secret that a parameter names, if it names one.
func (u *use) secretOf(param string) []string {
	if name, is := template.Conceal(u.params[param], nil).(string); is && name != "" {
		return []string{name}
	}
	return nil
}

// secrets names all that the use hands to its module.
func (u *use) secrets() (names []string) {
	for _, h := range u.held {
		names = append(names, h.names...)
	}
	for _, p := range u.module.params {
		if p.Type == secretType {
			names = append(names, u.secretOf(p.Name)...)
		}
	}
	return names
}

// checkDistribution passes while the facts are not known. A version covers those that continue it, as 9 does 9.4.
func (r renderer) checkDistribution(m *module) {
	if m.distributions == nil {
		return
	}
	var words []string
	for _, key := range []string{"os_id", "os_version"} {
		fact, err := r.scope.Lookup(factRef(key))
		if _, unknown := fact.(template.Unknown); unknown {
			return
		}
		if text, _ := template.Text(fact); err == nil {
			words = append(words, strings.ToLower(text))
		}
	}
	actual := strings.Join(words, " ")
	if !slices.ContainsFunc(m.distributions, func(d string) bool {
		return actual == d || strings.HasPrefix(actual, d+" ") || strings.HasPrefix(actual, d+".")
	}) {
		if actual == "" {
			actual = "an unknown distribution"
		}
		r.problems.addError(r.from.top().at, fmt.Errorf("%s %w", r.ref, template.Refusal(fmt.Sprintf(
			"is for %s, and this machine runs %s (%s names its distributions at %s)", strings.Join(m.distributions, " or "), actual, m.name, m.at))))
	}
}
