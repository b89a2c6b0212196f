package boundary

import "strings"

// entry is all that is known about one item.
type entry struct {
	name, host string
	layer      Layer
	listed     bool
	changes    int

	configured *Definition
	// provisioned is, of all the sources that write the item, the one that agrees least with configured.
	provisioned *Definition
	verdict     Verdict
	// sensitive is set when any source calls the item sensitive.
	sensitive bool
	// pending is the latest definition in the source that is being added.
	pending *Definition
}

// claims indexes entries by item, and keeps them in the order in which they first appeared.
type claims struct {
	byName  map[string]*entry
	entries []*entry
	// cleared holds the definitions that Clear a directory, by their whole item.
	cleared map[string]*Definition
}

func (c *claims) entry(name string) *entry {
	e := c.byName[name]
	if e == nil {
		e = &entry{name: name}
		c.byName[name] = e
		c.entries = append(c.entries, e)
	}
	return e
}

func hostPrefix(host string) string {
	if host == "" {
		return ""
	}
	return machinePrefix + host + "."
}

// configure adds definitions from the configuration record. Host is empty when their items are whole names.
func (c *claims) configure(host string, definitions []*Definition) {
	prefix := hostPrefix(host)
	for _, d := range definitions {
		if d.Clears {
			c.cleared[prefix+d.Item] = d
			continue
		}
		e := c.entry(prefix + d.Item)
		e.configured, e.host = d, host
	}
}

// provision adds one source of provisioning, after all of the configuration. Within a source the last word
// counts. Between sources no order is known, so one that agrees cannot hide one that does not.
func (c *claims) provision(host string, definitions []*Definition) {
	prefix := hostPrefix(host)
	touched := make([]*entry, 0, len(definitions))
	for _, d := range definitions {
		name := prefix + d.Item
		if d.Tentative {
			// What only may happen neither makes a claim nor clears a conflict.
			e := c.byName[name]
			if e == nil || e.configured == nil || e.pending != nil && compare(e.pending, e.configured) == Conflict {
				continue
			}
		}
		e := c.entry(name)
		if e.pending == nil {
			touched = append(touched, e)
		}
		e.pending = d
		e.sensitive = e.sensitive || d.Sensitive
		if host != "" {
			e.host = host
		}
	}
	for _, e := range touched {
		result := Agree
		if e.configured == nil {
			e.configured = c.clearing(e.name)
		}
		if e.configured != nil {
			result = compare(e.pending, e.configured)
		}
		if e.provisioned == nil || result > e.verdict {
			e.provisioned, e.verdict = e.pending, result
		}
		e.pending = nil
	}
}

// clearing returns the definition that would remove a file for being in the wrong directory, or nil.
func (c *claims) clearing(item string) *Definition {
	if len(c.cleared) == 0 || !strings.HasSuffix(item, ".content") {
		return nil
	}
	for i := range len(item) {
		if item[i] == '/' && c.cleared[item[:i+1]] != nil {
			return c.cleared[item[:i+1]]
		}
	}
	return nil
}
