package cli

import (
	"strings"
	"testing"
)

func TestSettingsAreCheckedAsTheAgentWouldCheckThem(t *testing.T) {
	for text, want := range map[string]string{
		"": "",
		"git: /srv/fleet\ngit-ssh-key: /not/there/yet\nlabel: {site: berlin}\n": "",
		"mode: observe\nintervall: 5m\n":                                        `line 2, column 1: unknown setting "intervall"`,
		"interval: 1ms\n":                                                       "at least 100ms",
		"mode: watch\n":                                                         "enforce or observe",
		"ref: main\n":                                                           "--ref needs --git",
		"git: ftp://example.com/fleet\n":                                        "scheme",
		"git: /srv/fleet\naccept-commit: abc\n":                                 "full id",
		"[":                                                                     "line ",
	} {
		if err := checkSettings([]byte(text)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
	if err := checkSettingsUnder(map[string]string{"git": "/srv/fleet"}, []byte("ref: main\n")); err != nil {
		t.Errorf("with --git on the command line: %v", err)
	}
}
