package cli

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/phrase"
	"kedge/internal/terminal"
)

// auditListLimit is how much of each list is printed. Conflicts have no limit.
const auditListLimit = 40

// auditPrinter writes a boundary audit for people.
type auditPrinter struct {
	// out keeps the first error of any write for Flush.
	out     *bufio.Writer
	painter terminal.Painter
	// hasChanges is false when no list of changes was given, so that none can be called heavy.
	hasChanges bool
}

func printAudit(w io.Writer, report *boundary.Report, hasChanges bool) error {
	p := auditPrinter{out: bufio.NewWriter(w), painter: terminal.PainterFor(w), hasChanges: hasChanges}
	var conflicts, unknown, agreed []sharedFinding
	for _, finding := range append(groupByHost(report.Overlap), groupByHost(report.Unlisted)...) {
		switch {
		case finding.Conflict:
			conflicts = append(conflicts, finding)
		case finding.Unknown:
			unknown = append(unknown, finding)
		default:
			agreed = append(agreed, finding)
		}
	}
	p.summary(report)
	p.conflicts(conflicts)
	p.gaps(report.Gap)
	p.unknown(unknown, report.Unknown)
	p.agreed(agreed)
	p.notes("Remarks", terminal.Bold, "", report.Remarks)
	p.driftWindow(report.DriftWindow)
	p.boundaries(report.Boundaries)
	return p.out.Flush()
}

// sharedFinding is one finding on each of some hosts.
type sharedFinding struct {
	*boundary.Finding
	hosts []string
	// varies means that the values are those of the first host only.
	varies bool
}

func groupByHost(findings []boundary.Finding) []sharedFinding {
	groups := make([]sharedFinding, 0, len(findings))
	type cause struct {
		item                 string
		provisioning, config boundary.Position
		conflict, unknown    bool
	}
	index := map[cause]int{}
	for n := range findings {
		finding := &findings[n]
		host := finding.Host
		if host == "" {
			groups = append(groups, sharedFinding{Finding: finding})
			continue
		}
		key := cause{finding.Attribute(), finding.ProvisioningAt, finding.ConfigAt, finding.Conflict, finding.Unknown}
		if i, seen := index[key]; seen {
			groups[i].varies = groups[i].varies || finding.Provisioning != groups[i].Provisioning || finding.Config != groups[i].Config
			groups[i].hosts = append(groups[i].hosts, host)
			continue
		}
		index[key] = len(groups)
		groups = append(groups, sharedFinding{Finding: finding, hosts: []string{host}})
	}
	return groups
}

// where names a few of the hosts.
func (f sharedFinding) where() string {
	const named = 3
	switch {
	case f.hosts == nil:
		return ""
	case len(f.hosts) <= named:
		return " on " + strings.Join(f.hosts, ", ")
	}
	return fmt.Sprintf(" on %s and %s more", strings.Join(f.hosts[:named-1], ", "), figure(len(f.hosts)-named+1))
}

func (p auditPrinter) paint(style terminal.Style, text string) string {
	return p.painter.Paint(style, terminal.Line(text))
}

func (p auditPrinter) heading(title string, style terminal.Style, meaning string) {
	fmt.Fprintln(p.out, "\n"+strings.TrimSpace(p.paint(style, title)+"  "+p.paint(terminal.Dim, meaning)))
}

// table indents rows under a heading, and cuts a long list short.
func (p auditPrinter) table(header []string, rows [][]terminal.Cell) {
	shown := make([][]terminal.Cell, min(len(rows), auditListLimit))
	for i := range shown {
		shown[i] = append(terminal.Cells(""), rows[i]...)
	}
	if header != nil {
		header = append([]string{""}, header...)
	}
	_ = terminal.Table(p.out, p.painter, header, shown) // Flush reports it
	p.rest(len(rows))
}

func (p auditPrinter) rest(total int) {
	if total > auditListLimit {
		fmt.Fprintln(p.out, p.paint(terminal.Dim, "  and "+figure(total-auditListLimit)+" more, which --json lists"))
	}
}

const (
	alarm   = terminal.Bold + ";" + terminal.Red
	caution = terminal.Bold + ";" + terminal.Yellow
)

func (p auditPrinter) summary(report *boundary.Report) {
	c := report.Counts
	conflicts, unknown := c.Conflicts, c.Unknown+len(report.Unknown)
	for _, finding := range report.Unlisted {
		if finding.Conflict {
			conflicts++
		} else if finding.Unknown {
			unknown++
		}
	}
	var verdict []string
	switch {
	case conflicts > 0:
		verdict = append(verdict, p.paint(alarm, phrase.Count(conflicts, "conflict")))
	case unknown > 0:
		verdict = append(verdict, "No conflict in what is known")
	default:
		verdict = append(verdict, p.paint(terminal.Green, "No conflict"))
	}
	if c.Gap > 0 {
		verdict = append(verdict, p.paint(alarm, phrase.Count(c.Gap, "gap")))
	}
	if unknown > 0 {
		verdict = append(verdict, p.paint(caution, figure(unknown)+" unknown"))
	}
	fmt.Fprintln(p.out, strings.Join(verdict, ", "))
	fmt.Fprintf(p.out, "%s: %s in provisioning only, %s in config only, %s in both, %s in neither\n",
		phrase.Count(c.Inventory, "item"), figure(c.ProvisioningOnly), figure(c.ConfigOnly), figure(c.Overlap), figure(c.Gap))
}

func (p auditPrinter) conflicts(conflicts []sharedFinding) {
	if len(conflicts) == 0 {
		return
	}
	p.heading("Conflicts", alarm, "a rebuild brings provisioning's value back until config runs again")
	for _, f := range conflicts {
		p.sides(f, "✗", alarm)
		why := "this is content, which config should own"
		if f.Change == boundary.Config {
			why = "this is part of the resource, which provisioning should own"
		}
		fmt.Fprintf(p.out, "    %s: %s\n", p.paint(terminal.Cyan, "→ change "+string(f.Change)), why)
	}
}

// sides prints an item with what each record says about it.
func (p auditPrinter) sides(f sharedFinding, mark string, style terminal.Style) {
	fmt.Fprintf(p.out, "\n  %s%s\n", p.paint(style, mark+" "+f.Attribute()), terminal.Line(f.where()))
	row := func(side boundary.Side, value string, at boundary.Position, wins string) []terminal.Cell {
		cells := []terminal.Cell{{Text: "  " + string(side)}, {Text: abridge(value), Style: terminal.Bold}, {Text: at.String()}}
		if f.Conflict && side == f.Change {
			cells[2].Style = terminal.Cyan
		}
		if f.Conflict {
			cells = append(cells, terminal.Cell{Text: wins, Style: terminal.Dim})
		}
		return cells
	}
	p.table(nil, [][]terminal.Cell{
		row(boundary.Provisioning, f.Provisioning, f.ProvisioningAt, "wins on a rebuild"),
		row(boundary.Config, f.Config, f.ConfigAt, "wins otherwise"),
	})
	if f.varies {
		fmt.Fprintln(p.out, "    "+p.paint(terminal.Dim, "the values vary by host; these are for "+f.hosts[0]))
	}
	if f.Detail != "" {
		fmt.Fprintln(p.out, "    "+p.paint(terminal.Dim, f.Detail))
	}
}

// abridge shortens a digest as git does, and makes an empty value visible.
func abridge(value string) string {
	if value == "" {
		return `""`
	}
	if digest, ok := strings.CutPrefix(value, "sha256:"); ok && len(digest) == 64 {
		return "sha256:" + digest[:12]
	}
	return value
}

func (p auditPrinter) gaps(gaps []boundary.Item) {
	if len(gaps) == 0 {
		return
	}
	p.heading("Gaps", alarm, "in the inventory, and in neither record")
	rows := make([][]terminal.Cell, len(gaps))
	for i, gap := range gaps {
		owner := boundary.Config
		if gap.Layer == boundary.Resource {
			owner = boundary.Provisioning
		}
		rows[i] = []terminal.Cell{{Text: gap.Name}, {Text: "→ add to " + string(owner), Style: terminal.Cyan}}
	}
	p.table(nil, rows)
}

func (p auditPrinter) unknown(findings []sharedFinding, notes []boundary.Note) {
	if len(findings) > 0 {
		p.heading("Unknown", caution, "both records write these, and they may or may not agree")
	}
	for _, f := range findings[:min(len(findings), auditListLimit)] {
		p.sides(f, "?", caution)
	}
	p.rest(len(findings))
	p.notes("Not read", caution, "these could write anything", notes)
}

func (p auditPrinter) notes(title string, style terminal.Style, meaning string, notes []boundary.Note) {
	if len(notes) == 0 {
		return
	}
	p.heading(title, style, meaning)
	for _, note := range notes[:min(len(notes), auditListLimit)] {
		fmt.Fprintln(p.out, "  "+terminal.Line(note.At.String()+": "+note.Text))
	}
	p.rest(len(notes))
}

func (p auditPrinter) agreed(findings []sharedFinding) {
	if len(findings) == 0 {
		return
	}
	p.heading("Written twice", terminal.Bold, "they agree until only one side is changed")
	rows := make([][]terminal.Cell, len(findings))
	for i, f := range findings[:min(len(findings), auditListLimit)] {
		value := abridge(f.Provisioning)
		if f.varies {
			value = "(by host)"
		}
		rows[i] = terminal.Cells(f.Attribute()+f.where(), value, briefly(f.ProvisioningAt), briefly(f.ConfigAt))
	}
	p.table([]string{"item", "value", "provisioning", "config"}, rows)
}

// briefly keeps one directory of a position, so that two fit on a line.
func briefly(at boundary.Position) string {
	at.File = filepath.Join(filepath.Base(filepath.Dir(at.File)), filepath.Base(at.File))
	return at.String()
}

func (p auditPrinter) driftWindow(w boundary.DriftWindow) {
	p.heading("Drift window", terminal.Bold, "from a rebuild to the agent's next pass")
	fmt.Fprintf(p.out, "  %s of the %s that config writes on machines would be wrong", figure(w.Reverted), phrase.Count(w.MachineItems, "item"))
	if w.Machines > 1 {
		fmt.Fprintf(p.out, ": %s on %s machines", figure(w.Items), figure(w.Machines))
	}
	fmt.Fprintf(p.out, "\n  for %s min on average and %s min at worst: %s\n",
		figure(w.AverageMinutes), figure(w.WorstMinutes), p.paint(terminal.Bold, figure(w.ItemMinutes)+" item-minutes"))
}

func (p auditPrinter) boundaries(all []boundary.Boundary) {
	p.heading("Boundaries", terminal.Bold, "as it is, with the baked items in the image, and with no config at all")
	header := []string{""}
	rows := [][]terminal.Cell{
		terminal.Cells("items in provisioning"), terminal.Cells("items in config"), terminal.Cells("applied twice"),
		terminal.Cells("in neither"), terminal.Cells("changes that need a rebuild"),
	}
	for _, b := range all {
		header = append(header, fmt.Sprintf("%7s", b.Name))
		for i, n := range []int{b.Provisioning, b.Config, b.AppliedTwice, b.Gap, b.HeavyChanges} {
			rows[i] = append(rows[i], terminal.Cell{Text: fmt.Sprintf("%7s", figure(n))})
		}
	}
	if !p.hasChanges {
		rows = rows[:len(rows)-1]
	}
	p.table(header, rows)
}

// figure writes a number with at most two decimals.
func figure[N int | float64](n N) string {
	return strconv.FormatFloat(math.Round(float64(n)*100)/100, 'f', -1, 64)
}
