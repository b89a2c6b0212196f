package native_test

import (
	"strings"
	"testing"

	"kedge/internal/node/engine"
)

func TestWhichPausedResourcesNewWorkAlters(t *testing.T) {
	const (
		source = "File[source] {path: /source, content: one}\n"
		others = `File[other] {path: /other}
			Exec[build] {command: "true", runOn: ["File[s*]"]}
			Exec[last] {command: "true", runOn: ["Exec[build]"]}
			File[spare] {path: /spare}`
	)
	m := newMachine(t)
	earlier := m.program(source + others)
	paused := []string{"Exec[last]", "File[other]", "File[source]", "File[unknown]"}
	for name, test := range map[string]struct{ documents, altered string }{
		"nothing changes":     {source + others, ""},
		"a chain of triggers": {strings.Replace(source, "one", "two", 1) + others, "Exec[last] File[source]"},
		"a trigger is pruned": {others, "Exec[last] File[source]"},
		"one is renamed":      {source + strings.Replace(others, "File[other]", "File[renamed]", 1), "File[other]"},
	} {
		expect(t, name, strings.Join(m.program(test.documents).(engine.Watchable).Alters(earlier, paused), " "), test.altered)
	}
}

func TestAPausedSettingThatLeavesSaysSoOnce(t *testing.T) {
	m := newMachine(t)
	m.run(m.withSites(pruningHead, "Setting[s] {path: /s, format: env, set: {A: a, B: b}}"), byHand)
	paused := byHand
	paused.Leave = map[string]string{"Setting[s]": "paused"}
	expect(t, "the pass", report(m.run(m.withSites(pruningHead, ""), paused)), "Setting[s] skip skipped: no longer declared: paused")
}
