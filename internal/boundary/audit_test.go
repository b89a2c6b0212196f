package boundary_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kedge/internal/boundary"
	"kedge/internal/boundary/plain"
)

func example[T any](t *testing.T, name string, parse func(file, data string) (T, error)) T {
	t.Helper()
	data, err := os.ReadFile("testdata/example/" + name)
	if err != nil {
		t.Fatal(err)
	}
	record, err := parse(name, string(data))
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func expect(t interface{ Errorf(string, ...any) }, got, want any) {
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWorkedExample(t *testing.T) {
	report := boundary.Audit(boundary.Input{
		Provisioning: []boundary.Record{example(t, "provisioning.infra", plain.Blocks)},
		Config:       example(t, "config.record", plain.Lines),
		Inventory:    example(t, "inventory.txt", plain.Inventory),
		Changes:      example(t, "changes.txt", plain.Changes),
		Baked:        boundary.BakedByDefault, Machines: 14, Interval: 30 * time.Minute,
	})
	expect(t, report.Counts, boundary.Counts{
		Inventory: 34, Provisioning: 20, Config: 15, ProvisioningOnly: 14, ConfigOnly: 9, Overlap: 6, Conflicts: 2, Gap: 5,
	})
	var winners []string
	for _, f := range report.Overlap {
		if f.Conflict {
			winners = append(winners, strings.Join([]string{f.Item, f.AfterProvisioning, f.AfterReprovisioning}, " "))
		}
	}
	expect(t, winners, []string{
		"machine.collector.package.resolver 3.5.0 3.4.0",
		"object_store.archive.access_policy in-account-plus-read in-account",
	})
	expect(t, report.Gap, []boundary.Item{
		{Name: "network.measurement-network.egress_path", Layer: boundary.Resource},
		{Name: "security.collector.egress", Layer: boundary.Resource},
		{Name: "dns_record.collector.internal", Layer: boundary.Resource},
		{Name: "machine.collector.log_rotation", Layer: boundary.Content},
		{Name: "data_store.measurement.parameter.connection_count", Layer: boundary.Content},
	})
	expect(t, report.DriftWindow, boundary.DriftWindow{
		MachineItems: 13, Reverted: 9, Machines: 14, Items: 126, AverageMinutes: 15, WorstMinutes: 30, ItemMinutes: 1890,
	})
	expect(t, report.Boundaries, []boundary.Boundary{
		{Name: "shell", Provisioning: 20, Config: 15, Overlap: 6, Gap: 5, AppliedTwice: 6, HeavyChanges: 0},
		{Name: "image", Provisioning: 23, Config: 9, Overlap: 3, Gap: 5, AppliedTwice: 3, HeavyChanges: 6},
		{Name: "single", Provisioning: 29, Config: 0, Overlap: 0, Gap: 5, AppliedTwice: 0, HeavyChanges: 15},
	})
}

// TestAnyRecords checks the figures of random records against set arithmetic.
func TestAnyRecords(t *testing.T) {
	items := rapid.StringMatching(`(machine|queue)\.[ab]\.(size|timezone|package\.[xy]|dir\.x)`)
	records := rapid.MapOf(items, rapid.SampledFrom([]string{"1", "2"}))
	baked := regexp.MustCompile(`package\.|timezone`).MatchString
	rapid.Check(t, func(t *rapid.T) {
		p, c := records.Draw(t, "provisioning"), records.Draw(t, "config")
		layers := rapid.MapOf(items, rapid.SampledFrom([]boundary.Layer{boundary.Resource, boundary.Content})).Draw(t, "inventory")
		changed := rapid.SliceOf(items).Draw(t, "changes")
		in := boundary.Input{
			Provisioning: []boundary.Record{recordOf(p)}, Config: recordOf(c), Inventory: []boundary.Item{},
			Baked: boundary.BakedByDefault, Machines: 3, Interval: 5 * time.Minute,
		}
		listed := slices.Sorted(maps.Keys(layers))
		for _, item := range listed {
			in.Inventory = append(in.Inventory, boundary.Item{Name: item, Layer: layers[item]})
		}
		for _, item := range changed {
			in.Changes = append(in.Changes, boundary.Change{Item: item})
		}
		report := boundary.Audit(in)

		both := func(i string) bool { return p[i] != "" && c[i] != "" }
		clash := func(i string) bool { return both(i) && p[i] != c[i] }
		gap := count(listed, func(i string) bool { return p[i]+c[i] == "" })
		expect(t, report.Counts, boundary.Counts{
			Inventory: len(listed), Provisioning: len(p), Config: len(c), Gap: gap,
			ProvisioningOnly: count(listed, func(i string) bool { return p[i] != "" && c[i] == "" }),
			ConfigOnly:       count(listed, func(i string) bool { return p[i] == "" && c[i] != "" }),
			Overlap:          count(listed, both), Conflicts: count(listed, clash),
		})
		configured := slices.Collect(maps.Keys(c))
		expect(t, report.Failed(), gap+count(configured, clash) > 0)
		reverted := count(configured, func(i string) bool { return i[0] == 'm' && p[i] != c[i] })
		expect(t, report.DriftWindow.ItemMinutes, float64(reverted)*3*2.5)
		for n, kept := range []func(string) bool{
			func(i string) bool { return c[i] != "" },
			func(i string) bool { return c[i] != "" && !baked(i) },
			func(string) bool { return false },
		} {
			expect(t, report.Boundaries[n].Config, count(listed, kept))
			expect(t, report.Boundaries[n].Overlap, count(listed, func(i string) bool { return p[i] != "" && kept(i) }))
			expect(t, report.Boundaries[n].HeavyChanges, count(changed, func(i string) bool {
				return layers[i] == boundary.Content && p[i]+c[i] != "" && !kept(i)
			}))
		}
	})
}

func count(items []string, holds func(string) bool) int {
	return len(slices.DeleteFunc(slices.Clone(items), func(item string) bool { return !holds(item) }))
}

func recordOf(values map[string]string) (record boundary.Record) {
	for _, item := range slices.Sorted(maps.Keys(values)) {
		record.Definitions = append(record.Definitions, &boundary.Definition{Item: item, Value: values[item]})
	}
	return record
}

func audit(config boundary.Record, provisioning ...boundary.Record) *boundary.Report {
	return boundary.Audit(boundary.Input{Provisioning: provisioning, Config: config, Baked: boundary.BakedByDefault, OtherHosts: []string{"other"}})
}

func holding(definitions ...boundary.Definition) (record boundary.Record) {
	for _, d := range definitions {
		d.Item = "a.b.c"
		record.Definitions = append(record.Definitions, &d)
	}
	return record
}

func TestSeveralClaimsOnOneItem(t *testing.T) {
	same, other := boundary.Definition{Value: "1"}, boundary.Definition{Value: "2"}
	vague, maybe := boundary.Definition{Unknown: "why"}, boundary.Definition{Unknown: "why", Tentative: true}
	for name, test := range map[string]struct {
		sources            []boundary.Record
		conflicts, unknown int
	}{
		"the last word in a source counts":     {[]boundary.Record{holding(other, same)}, 0, 0},
		"agreement does not hide a conflict":   {[]boundary.Record{holding(other), holding(same)}, 1, 0},
		"agreement does not hide an unknown":   {[]boundary.Record{holding(vague), holding(same)}, 0, 1},
		"an unknown does not hide a conflict":  {[]boundary.Record{holding(other), holding(vague)}, 1, 0},
		"a possible write ends agreement":      {[]boundary.Record{holding(same, maybe)}, 0, 1},
		"a possible write leaves the conflict": {[]boundary.Record{holding(other, maybe)}, 1, 0},
	} {
		if got := audit(holding(same), test.sources...).Counts; got.Conflicts != test.conflicts || got.Unknown != test.unknown {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	expect(t, audit(boundary.Record{}, holding(maybe)).Counts, boundary.Counts{})
	expect(t, audit(holding(vague), holding(vague)).Counts.Unknown, 1)
}

func TestSensitiveValuesAreComparedAndHidden(t *testing.T) {
	open, secret := boundary.Definition{Value: "hunter2"}, boundary.Definition{Value: "hunter2", Sensitive: true}
	another := boundary.Definition{Value: "hunter3"}
	for _, test := range []struct {
		report    *boundary.Report
		conflicts int
	}{
		{audit(holding(open), holding(secret)), 0},
		{audit(holding(secret), holding(another)), 1},
		{audit(holding(another), holding(open), holding(secret)), 1},
	} {
		printed, _ := json.Marshal(test.report)
		if strings.Contains(string(printed), "hunter") || test.report.Counts.Conflicts != test.conflicts {
			t.Errorf("got %s", printed)
		}
	}
}

func TestMachinesMeetTheirHosts(t *testing.T) {
	machine := func(value string, names ...string) boundary.Machine {
		return boundary.Machine{Address: value, Names: names, Definitions: []*boundary.Definition{{Item: "timezone", Value: value}}}
	}
	config := boundary.Record{Machines: []boundary.Machine{machine("", "web-1.example.net"), machine("", "db-1"), machine("", "db-2")}}
	report := audit(config, boundary.Record{Machines: []boundary.Machine{
		machine("a", "no such host", "WEB-1"), machine("b", "db-1.internal"), machine("c", "pool"), machine("d", "other"),
	}})
	var met []string
	for _, f := range report.Overlap {
		met = append(met, fmt.Sprint(f.Host, " ", f.Attribute(), " ", f.Provisioning))
	}
	expect(t, met, []string{"web-1.example.net timezone a", "db-1 timezone b", "db-2 timezone c"})
	expect(t, report.Remarks, []boundary.Note{{Text: "c is not named like any host, so it is compared with db-2"}})
}

func TestBakedByDefault(t *testing.T) {
	for item, want := range map[string]bool{
		"machine.a.package.x": true, "machine.a.example.net.service.x.state": true, "machine.a.timezone": true,
		"machine.web-service.size": false, "machine.service.size": false, "machine.a.file./etc/a.service.content": false,
	} {
		if boundary.BakedByDefault(item) != want {
			t.Errorf("%s: want %v", item, want)
		}
	}
}
