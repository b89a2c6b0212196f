// Package boundary lays what provisioning and configuration each claim over an inventory, and works out
// what both claim, what neither does, and what that costs. It does no I/O: its sub-packages read the records.
package boundary

import (
	"fmt"
	"strings"
)

// Position is a place in a record. Line is 0 for the file as a whole.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf makes an error that begins with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Definition is one record's claim on one item.
type Definition struct {
	Item  string
	Value string
	At    Position
	// Body is the text that Value is the digest of, when the item is a file's content. It is never printed.
	Body *string
	// Unknown is why the value cannot be known yet, and empty when it can.
	Unknown string
	// Sensitive keeps this value, and the one that it is compared with, out of the report.
	Sensitive bool
	// Tentative marks an item that provisioning may or may not write. Alone, it claims nothing.
	Tentative bool
	// Clears, in a machine's configuration, makes Item a directory such as "file./etc/app/". Each file under it that
	// only provisioning writes is then claimed too, as Absent.
	Clears bool
	// Judge, in configuration, rules on a known value that differs from Value. Without it, that is a conflict.
	Judge func(provisioned *Definition) Verdict
}

// Present and Absent are the values of a thing that is only required to exist, or not to.
const (
	Present = "present"
	Absent  = "absent"
)

// Machine is what a record says about the inside of one machine. Its items lack the prefix "machine.HOST.".
type Machine struct {
	// Names are what the machine may be called, the likeliest first. In configuration there is exactly one.
	Names []string
	// Address is the resource that creates the machine, and empty for user-data in a file of its own.
	Address     string
	At          Position
	Definitions []*Definition
}

// Note is something to tell the reader about a place in a record.
type Note struct {
	At   Position `json:"at"`
	Text string   `json:"text"`
}

// Record is what one source claims. Of two definitions of an item in one list, the later counts.
type Record struct {
	Definitions []*Definition
	Machines    []Machine
	// Unknown lists the parts that could write anything, because they cannot be read.
	Unknown []Note
	Remarks []Note
}

// Layer is where an item naturally belongs.
type Layer string

// The natural layers: a resource's shell, which provisioning should own, and what configuration puts in it.
const (
	Resource Layer = "resource"
	Content  Layer = "content"
)

// Item is one line of an inventory.
type Item struct {
	Name  string `json:"item"`
	Layer Layer  `json:"layer"`
}

// Change is one change to an item.
type Change struct {
	Item string
	At   Position
}

const machinePrefix = "machine."

// BakedByDefault reports whether an item is a package, a service or the timezone. It looks at whole words of
// the attribute, so neither a host named web-service nor the file /etc/app.service.conf counts.
func BakedByDefault(item string) bool {
	item, _, _ = strings.Cut(item, "/")
	_, item, _ = strings.Cut(item, ".")
	return strings.Contains(item, ".package.") || strings.Contains(item, ".service.") ||
		strings.HasSuffix(item, ".timezone")
}
