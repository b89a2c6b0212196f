package operator

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

// option is one flag. Most stand for a field of a request's body or for a filter.
type option struct {
	// field is empty for a flag that the verb reads itself.
	flag, field string
	// help names the flag's value in backquotes, unless it is a toggle.
	help   string
	toggle bool
	// span makes it a duration that the verb reads itself, and that is checked before anything is done.
	span bool
	// read turns one use of the flag into the field's value. Without it the value is the text.
	read reader
	// edits means that read starts from the field's present value, not from nothing.
	edits bool
	names completer
}

// reader is given what the field holds so far, and may change that.
type reader func(c *call, before any, text string) (any, error)

// elsewhere is what a reader returns for a word that sets another field than its flag's.
type elsewhere struct {
	field string
	value any
}

// texts are the uses of a flag. Each of pflag's own lists allocates 4 KiB to print its default.
type texts []string

func (t *texts) Set(text string) error {
	*t = append(*t, text)
	return nil
}

func (t *texts) String() string { return strings.Join(*t, " ") }

// Type tells cobra that the flag may be repeated.
func (*texts) Type() string { return "stringArray" }

type spanFlag time.Duration

func (s *spanFlag) Set(text string) error {
	d, err := parseSpan(text)
	*s = spanFlag(d)
	return err
}

func (*spanFlag) String() string { return "" }

func (*spanFlag) Type() string { return "duration" }

func (o option) register(cmd *cobra.Command) {
	switch {
	case o.toggle:
		cmd.Flags().Bool(o.flag, false, o.help)
	case o.span:
		cmd.Flags().Var(new(spanFlag), o.flag, o.help)
	default:
		cmd.Flags().Var(new(texts), o.flag, o.help)
	}
	if o.names != nil {
		_ = cmd.RegisterFlagCompletionFunc(o.flag, o.names.complete) // the flag exists, and is new
	}
}

func (c *call) has(flag string) bool { return c.cmd.Flags().Changed(flag) }

// is reports whether a toggle is on.
func (c *call) is(flag string) bool {
	on, _ := c.cmd.Flags().GetBool(flag) // a flag that the verb lacks is off
	return on
}

func (c *call) uses(flag string) []string {
	if !c.has(flag) {
		return nil
	}
	return *c.cmd.Flags().Lookup(flag).Value.(*texts)
}

// text is the last use of a flag, or empty.
func (c *call) text(flag string) string {
	if uses := c.uses(flag); len(uses) > 0 {
		return uses[len(uses)-1]
	}
	return ""
}

func (c *call) duration(flag string, otherwise time.Duration) time.Duration {
	if !c.has(flag) {
		return otherwise
	}
	return time.Duration(*c.cmd.Flags().Lookup(flag).Value.(*spanFlag))
}

// fields is a request's body, or an object as JSON has it.
type fields = map[string]any

// body holds a field for each flag that was given. present is the object that it will change, if any.
func (c *call) body(present fields) (fields, error) {
	body := fields{}
	for _, o := range c.options {
		if o.field == "" || !c.has(o.flag) {
			continue
		}
		if _, begun := body[o.field]; o.edits && !begun {
			body[o.field] = present[o.field]
		}
		switch {
		case o.toggle:
			body[o.field] = c.is(o.flag)
		case o.read == nil:
			body[o.field] = c.text(o.flag)
		default:
			for _, text := range c.uses(o.flag) {
				var err error
				if body[o.field], err = o.read(c, body[o.field], text); err != nil {
					return nil, fmt.Errorf("--%s: %w", o.flag, err)
				}
			}
			if other, moved := body[o.field].(elsewhere); moved {
				delete(body, o.field)
				body[other.field] = other.value
			}
		}
	}
	return body, nil
}

// filtered adds a filter to a path for each flag that was given. Without --limit it asks for limit rows,
// unless that is 0.
func (c *call) filtered(path string, limit int) (string, error) {
	filters, err := c.body(nil)
	if err != nil {
		return "", err
	}
	if err := c.checkFilters(); err != nil {
		return "", err
	}
	query := url.Values{}
	if limit > 0 {
		query.Set("limit", strconv.Itoa(limit))
	}
	for field, value := range filters {
		query.Set(field, fmt.Sprint(value))
	}
	return path + "?" + query.Encode(), nil
}

// checkFilters refuses a filter that names nothing, since a misspelt environment would seem to have no failures.
func (c *call) checkFilters() error {
	for _, filter := range [][2]string{
		{"env", protocol.PathEnvironments}, {"ring", protocol.PathRings}, {"role", protocol.PathRoles},
		{"release", protocol.PathReleases}, {"machine", protocol.PathMachines},
	} {
		flag, name := filter[0], c.text(filter[0])
		if !c.has(flag) {
			continue
		}
		if name == "" {
			return fmt.Errorf("--%s is empty", flag)
		}
		if _, err := client.Get[any](c.ctx, c.api, client.Item(filter[1], name)); err != nil {
			return err
		}
	}
	return nil
}

func yesOption() option { return option{flag: "yes", help: "do not ask first", toggle: true} }

func reasonOption() option {
	return option{flag: "reason", field: "reason", help: "a `TEXT` that says why, for the status and the event log"}
}

func searchOption(within string) option {
	return option{flag: "search", field: "search", help: "only those with this `TEXT` in " + within}
}

// pageOptions take the limit that applies without the flag, or 0 for none.
func pageOptions(limit int) []option {
	help := "show at most `N`"
	if limit > 0 {
		help += " (default " + strconv.Itoa(limit) + ")"
	}
	return []option{
		{flag: "limit", field: "limit", help: help, read: readNumber},
		{flag: "offset", field: "offset", help: "leave out the first `N`", read: readNumber},
	}
}

func readNumber(_ *call, _ any, text string) (any, error) { return parseNumber(text) }

func parseNumber(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}

func readPercent(_ *call, _ any, text string) (any, error) { return parsePercent(text) }

func parsePercent(text string) (int, error) { return parseNumber(strings.TrimSuffix(text, "%")) }

func readSeconds(_ *call, _ any, text string) (any, error) { return parseSeconds(text) }

func parseSeconds(text string) (int, error) {
	d, err := parseSpan(text)
	if err == nil && d%time.Second != 0 {
		err = fmt.Errorf("%s is not a whole number of seconds", text)
	}
	return int(d / time.Second), err
}

// parseSpan reads a duration, which may begin with days.
func parseSpan(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(strings.TrimSpace(text), "d")
	if !hasDays {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	n, daysErr := strconv.ParseUint(days, 10, 16)
	d, err := time.ParseDuration(rest)
	if d += time.Duration(n) * day; errors.Join(daysErr, err) != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 30s, 15m, 1h30m or 7d", text)
	}
	return d, nil
}

// readWords gathers the words between commas. An empty text gives an empty list.
func readWords(_ *call, before any, text string) (any, error) {
	words, _ := before.([]string)
	return append(append([]string{}, words...), splitWords(text)...), nil
}

func splitWords(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}
