package boundary

import (
	"cmp"
	"fmt"
	"strings"
)

// Verdict is how two definitions of one item stand to each other.
type Verdict int

// The verdicts, from best to worst.
const (
	Agree Verdict = iota
	Unknown
	Conflict
)

func compare(provisioned, configured *Definition) Verdict {
	switch {
	case configured.Unknown != "":
		return Unknown
	case provisioned.Unknown != "":
		// A thing that is sure to exist settles the question when nothing more is asked of it.
		if provisioned.Value == Present && configured.Value == Present {
			return Agree
		}
		if provisioned.Value == Present && configured.Value == Absent {
			return Conflict
		}
		return Unknown
	case provisioned.Value == configured.Value:
		return Agree
	case configured.Judge != nil:
		return configured.Judge(provisioned)
	}
	return Conflict
}

func (e *entry) finding() Finding {
	provisioned, configured := e.provisioned, e.configured
	f := Finding{
		Item: e.name, Host: e.host,
		Provisioning: e.show(provisioned), Config: e.show(configured),
		Conflict: e.verdict == Conflict, Unknown: e.verdict == Unknown,
		ProvisioningAt: provisioned.At, ConfigAt: configured.At,
		Change: Provisioning,
	}
	// Whichever runs last wins, but configuration leaves alone a value that it is content with.
	f.AfterProvisioning, f.AfterReprovisioning = f.Config, f.Provisioning
	if e.verdict == Agree {
		f.AfterProvisioning = f.Provisioning
	}
	if e.layer == Resource {
		f.Change = Config
	}
	switch {
	case f.Unknown:
		f.Detail = cmp.Or(configured.Unknown, provisioned.Unknown, "the two may be different spellings of one value")
	case f.Conflict && !e.hidden() && provisioned.Body != nil && configured.Body != nil:
		f.Detail = difference(*provisioned.Body, *configured.Body)
	}
	return f
}

func (e *entry) hidden() bool {
	return e.sensitive || e.configured.Sensitive || holdsCredential(e.provisioned.Value) || holdsCredential(e.configured.Value) ||
		NamedLikeSecret(e.name[strings.LastIndexByte(e.name, '.')+1:])
}

func (e *entry) show(d *Definition) string {
	switch {
	case d.Unknown != "" && e.verdict == Unknown:
		return "(unknown)"
	case e.hidden():
		return "(sensitive)"
	}
	return d.Value
}

// difference locates the first difference between two texts without quoting either.
func difference(a, b string) string {
	if strings.TrimRight(a, "\n") == strings.TrimRight(b, "\n") {
		return "they differ only in the final newline"
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	return fmt.Sprintf("they first differ on line %d of the file", strings.Count(a[:same], "\n")+1)
}
