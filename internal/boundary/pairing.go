package boundary

import (
	"fmt"
	"slices"
	"strings"
)

// pairing decides which hosts of the configuration a provisioned machine becomes.
type pairing struct {
	audited []string
	// byName finds any host, audited or not, by its name or its short name in lower case.
	byName map[string][]string
}

func newPairing(in Input) pairing {
	p := pairing{byName: map[string][]string{}}
	for _, machine := range in.Config.Machines {
		p.audited = append(p.audited, machine.Names[0])
	}
	for _, host := range slices.Concat(p.audited, in.OtherHosts) {
		name := strings.ToLower(host)
		p.byName[name] = append(p.byName[name], host)
		if short, _, long := strings.Cut(name, "."); long {
			p.byName[short] = append(p.byName[short], host)
		}
	}
	return p
}

// named returns the hosts that go by the first of a machine's names that any host does.
func (p pairing) named(machine Machine) []string {
	if machine.Address == "" && len(p.audited) == 1 {
		return p.audited // one file and one host were asked about, whatever the file calls itself
	}
	for _, name := range machine.Names {
		name = strings.ToLower(name)
		short, _, _ := strings.Cut(name, ".")
		for _, candidate := range []string{name, short} {
			if hosts := p.byName[candidate]; hosts != nil {
				return hosts
			}
		}
	}
	return nil
}

// pair calls add for each machine of one record and each audited host that it may become. A machine that
// names no host may become any that the record does not name, and the remarks say so.
func (p pairing) pair(machines []Machine, add func(host string, definitions []*Definition)) (remarks []Note) {
	if len(p.byName) == 0 {
		for _, machine := range machines {
			add(append(slices.Clip(machine.Names), "default")[0], machine.Definitions)
		}
		return nil
	}
	byHost := map[string][]Machine{}
	var nameless []Machine
	for _, machine := range machines {
		hosts := p.named(machine)
		for _, host := range hosts {
			byHost[host] = append(byHost[host], machine)
		}
		if hosts == nil {
			nameless = append(nameless, machine)
		}
	}
	var unclaimed []string
	for _, host := range p.audited {
		if byHost[host] == nil {
			unclaimed = append(unclaimed, host)
		}
		for _, machine := range byHost[host] {
			add(host, machine.Definitions)
		}
	}
	var previous []*Definition
	for _, machine := range nameless {
		// The instances of one counted resource share their definitions.
		if slices.Equal(machine.Definitions, previous) {
			continue
		}
		previous = machine.Definitions
		for _, host := range unclaimed {
			add(host, machine.Definitions)
		}
		if machine.Address != "" {
			text := fmt.Sprintf("%s is not named like any host, so it is compared with %s", machine.Address, describe(unclaimed))
			remarks = append(remarks, Note{At: machine.At, Text: text})
		}
	}
	return remarks
}

func describe(hosts []string) string {
	switch len(hosts) {
	case 0:
		return "none: other resources account for them all"
	case 1:
		return hosts[0]
	}
	return fmt.Sprintf("the %d hosts that no other resource names", len(hosts))
}
