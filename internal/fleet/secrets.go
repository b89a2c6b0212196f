package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
	"kedge/internal/values"
)

// secretPlaces lists the target's values that hold a secret.
func (t Target) secretPlaces() values.Places {
	if t.SecretValues != nil {
		return t.SecretValues
	}
	return values.Holding(t.Values, t.KnownSecrets)
}

// noteSecret records that a secret has gone into a field. A password's hash or a credential is never shown, so it hides nothing else.
func (in *instance) noteSecret(field *schema.Field) {
	if field.Use != schema.SecretName || field.Is(schema.Content) {
		in.secretSlots, in.sensitive = append(in.secretSlots, field.Slot()), true
	}
}

// noteSecretName records that a secret has gone into the name, and so into the fields that default to it.
func (in *instance) noteSecretName(name *text) {
	in.secretName, in.sensitive = name, true
	for _, field := range in.from.fields.Fields {
		if field.Is(schema.Named) {
			in.noteSecret(field)
		}
	}
}

// noteDeferred records the text of a template and all that it may read, without secrets.
func (r renderer) noteDeferred(t *template.Template) {
	r.deferred = appendText(r.deferred, describeInputs(t, r.scope, mask))
}

func mask(string) string { return values.Mask }

func (in *instance) isSensitive() bool { return in.sensitive || in.declaredSensitive() }

func (in *instance) declaredSensitive() bool {
	declared := in.values["sensitive"]
	return declared != nil && declared != false
}

// writesSecret reports whether what the resource writes to its path is secret.
func (in *instance) writesSecret() bool {
	written := []string{"content", "line", "replace", "set", "debconf"}
	return slices.ContainsFunc(in.secretSlots, func(slot string) bool { return slices.Contains(written, slot) }) || in.declaredSensitive()
}

// discreet cuts an error before it quotes a secret value, since even part of one must not show.
func discreet(err error, secret bool) error {
	if message, _, quotes := strings.Cut(err.Error(), `, not "`); quotes && secret {
		return errors.New(message)
	}
	return err
}

// revealing is a host's data with its real secrets, for one resource.
type revealing struct {
	*host
	builder *builder
	// needed are the resource's own. The uses around it may name others, which stay stand-ins.
	needed []string
	err    error
}

func (r *revealing) Secret(name string) (string, error) {
	if !slices.Contains(r.needed, name) {
		return r.host.Secret(name)
	}
	secret, err := r.builder.secrets.try(name, func() (string, error) {
		if r.target.Secret == nil {
			return "", errors.New("there are no secrets here")
		}
		r.builder.lookup.Lock()
		defer r.builder.lookup.Unlock()
		return r.target.Secret(name)
	})
	if err != nil {
		r.err = fmt.Errorf("cannot read the secret %s: %w", name, err)
	}
	return secret, err
}

// reveal renders an instance again with its secrets. After an error, the fields that need one stay pending.
func (b *builder) reveal(in *instance) (*instance, error) {
	if len(in.secrets) == 0 {
		return in, nil
	}
	data := &revealing{host: b.host, builder: b, needed: in.secrets}
	revealed := b.reinstantiate(in, data)
	switch {
	case data.err != nil:
		return in, data.err
	case len(revealed.problems) > 0:
		return in, fmt.Errorf("cannot use the secret: %w", discreet(revealed.problems[0], true))
	}
	return revealed, nil
}

// concealing is a host's data with a mask for each secret inside its values.
type concealing struct {
	*host
	redactor *values.Redactor
	masked   lazyRoot
}

func (c *concealing) Root(name string) any {
	if name != template.Values {
		return c.host.Root(name)
	}
	return c.masked.get(func() map[string]any { return c.conceal(c.host.Root(name)) })
}

func (c *concealing) conceal(object any) map[string]any {
	return template.Conceal(object, func(text string) string {
		if masked := c.redactor.String(text); masked != text {
			return masked
		}
		return values.Mask
	}).(map[string]any)
}

// public is an instance's values as they would be with masks for the secrets inside the target's values.
// Unlike the real ones, they may be hashed: a digest must be no way to test a guess.
func (b *builder) public(in *instance) schema.Values {
	masked, public := b.reinstantiate(in, &b.concealed), maps.Clone(in.values)
	for _, slot := range in.secretSlots {
		if public[slot] = masked.values[slot]; public[slot] == nil {
			public[slot] = values.Mask
		}
	}
	return public
}

// aliases gives each resource whose name holds a secret another, so that no reference has to be redacted.
func (g *graph) aliases() map[manifest.Ref]manifest.Ref {
	aliases, counts := map[manifest.Ref]manifest.Ref{}, map[manifest.Ref]int{}
	for _, in := range g.instances {
		if in.secretName == nil {
			continue
		}
		alias := manifest.Ref{Type: in.ref.Type, Name: strings.Replace(in.secretName.pattern(), "*", values.Mask, 1)}
		if counts[alias]++; counts[alias] > 1 {
			alias.Name += fmt.Sprint("#", counts[alias])
		}
		aliases[in.ref] = alias
	}
	return aliases
}

// computedBy lists what helpers have made of secrets, but for text so short that hiding it would hide much else.
func computedBy(instances []*instance) (texts []string) {
	for _, in := range instances {
		for _, text := range in.computed {
			if len(text) >= values.MinSecretLength {
				texts = append(texts, text)
			}
		}
	}
	return sortedSet(texts)
}
