package boundary

import (
	"cmp"
	"fmt"
	"strings"
)

// verdict is how two definitions of one item stand to each other, from best to worst.
type verdict int

const (
	agree verdict = iota
	unknown
	conflict
)

func compare(provisioned, configured *Definition) verdict {
	switch {
	case configured.Unknown != "":
		return unknown
	case provisioned.Unknown != "":
		// A thing that is sure to exist settles the question when nothing more is asked of it.
		if provisioned.Value == Present && configured.Value == Present {
			return agree
		}
		if provisioned.Value == Present && configured.Value == Absent {
			return conflict
		}
		return unknown
	case provisioned.Value == configured.Value, configured.Accepts != nil && configured.Accepts(provisioned):
		return agree
	}
	return conflict
}

func (e *entry) finding() Finding {
	provisioned, configured := e.provisioned, e.configured
	sensitive := e.sensitive || configured.Sensitive
	f := Finding{
		Item: e.name, Host: e.host,
		Provisioning: show(provisioned, sensitive), Config: show(configured, sensitive),
		Conflict: e.verdict == conflict, Unknown: e.verdict == unknown,
		ProvisioningAt: provisioned.At, ConfigAt: configured.At,
		Change: Provisioning,
	}
	// Whichever runs last wins, but configuration leaves alone a value that it is content with.
	f.AfterProvisioning, f.AfterReprovisioning = f.Config, f.Provisioning
	if e.verdict == agree {
		f.AfterProvisioning = f.Provisioning
	}
	if e.layer == Resource {
		f.Change = Config
	}
	switch {
	case f.Unknown:
		f.Detail = cmp.Or(provisioned.Unknown, configured.Unknown)
	case f.Conflict && !sensitive && provisioned.Body != nil && configured.Body != nil:
		f.Detail = difference(*provisioned.Body, *configured.Body)
	}
	return f
}

func show(d *Definition, sensitive bool) string {
	switch {
	case d.Unknown != "" && d.Value != Present:
		return "(unknown)"
	case sensitive:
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
