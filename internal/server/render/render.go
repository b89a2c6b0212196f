// Package render turns a revision, a release and a machine into work. It is a pure function of those three, so
// it needs no lock, and nothing that a machine says of itself can get it another's secrets.
package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"kedge/internal/fleet"
	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/values"
)

// Account is what stays the same from one revision to the next. Its functions are called concurrently.
type Account struct {
	Name string
	// Hash is keyed, since what it covers may be a guessable secret and agents report it back.
	Hash func(text []byte) string
	// Unseal decrypts a version of a secret. One that fails counts as missing.
	Unseal func(name string, sealed []byte) (string, bool)
}

// Machine is what operators have said about one machine.
type Machine struct {
	UUID, Hostname, Environment, Ring string
	protocol.MachineProfile
	// Variant tells this profile from others that share the machine's Memo.
	Variant string
}

// Release is a release and, for the native engine, the way to its parsed repository.
type Release struct {
	*protocol.Release
	Repository func() (*fleet.Repository, error)
}

// Renderer renders one revision. It is safe for concurrent use, and remembers what machines have in common.
type Renderer struct {
	account  Account
	revision *revision.Revision
	// id tells this Renderer from all others, without keeping it in memory.
	id uint64
	// common covers what any machine may depend on beside its layers.
	common func() string
	// groups maps a groupKey to its *group, and secrets a secretKey to its openSecret.
	groups, secrets sync.Map
}

var renderers atomic.Uint64

// New returns a Renderer.
func New(account Account, rev *revision.Revision) *Renderer {
	r := &Renderer{account: account, revision: rev, id: renderers.Add(1)}
	r.common = sync.OnceValue(r.hashCommon)
	return r
}

// Work returns a machine's work for a release, at generation 0, or why it can have none.
func (r *Renderer) Work(m *Machine, release Release) (protocol.Work, error) {
	work, _, err := r.render(m, release)
	return work, err
}

func (r *Renderer) render(m *Machine, release Release) (work protocol.Work, summary Summary, err error) {
	own := r.compose(m)
	if own.err != nil {
		return work, summary, own.err
	}
	work = protocol.Work{Artifact: release.Artifact(), Hostname: m.Hostname, Values: own.values, Facts: m.Facts(r.account.Name, m.UUID, m.Ring), Secrets: own.secrets}
	work.ReleaseUUID, work.SecretValues = release.UUID, own.places
	if release.Engine == protocol.EngineNative {
		if summary.Manifest, err = r.addNative(m, release, &work); err != nil {
			return protocol.Work{}, summary, values.NewRedactor(slices.Collect(maps.Values(own.secrets))...).Error(err)
		}
	}
	work.ValuesHash = r.hash(own.hash, work.Facts, work.Labels, work.Secrets)
	summary.ValuesHash, summary.Manifest = work.ValuesHash, cmp.Or(summary.Manifest, work.ValuesHash)
	return work, summary, nil
}

// addNative adds the labels, and the secrets that the machine's manifest names. It returns a Summary's Manifest.
func (r *Renderer) addNative(m *Machine, release Release, work *protocol.Work) (string, error) {
	repository, err := release.Repository()
	if err != nil {
		return "", err
	}
	work.Labels = m.NativeLabels(m.Ring)
	declared, _ := repository.Labels(m.Hostname)
	if label := cmp.Or(m.Labels["environment"], declared["environment"]); label != m.Environment && r.revision.Get(revision.Environment, label) != nil {
		return "", fmt.Errorf("it is in the environment %s, but its label environment says %s", m.Environment, label)
	}
	outline, err := repository.Outline(fleet.Target{
		Host: m.Hostname, Enrolled: true, Labels: work.Labels, Values: work.Values, Facts: work.Facts, SecretValues: work.SecretValues,
	})
	if err != nil || len(outline.Secrets) == 0 {
		return string(outline.Digest[:]), err
	}
	work.Secrets = maps.Clone(work.Secrets)
	manifest := sha256.New()
	manifest.Write(outline.Digest[:])
	var missing []values.Reference
	for _, name := range outline.Secrets {
		secret := r.secret(name, m.Environment)
		if work.Secrets[name] = secret.text; !secret.found {
			missing = append(missing, values.Reference{Kind: values.Secret, Name: name})
		}
		manifest.Write(secret.sum[:])
	}
	if missing != nil {
		return "", &values.UndefinedError{References: missing}
	}
	return string(manifest.Sum(nil)), nil
}

// hash goes into work IDs. A change to it, or to its arguments, would make every machine apply again.
func (r *Renderer) hash(parts ...any) string {
	text, _ := json.Marshal(parts) // they all came from JSON
	return r.account.Hash(text)
}
