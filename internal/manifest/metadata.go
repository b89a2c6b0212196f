package manifest

import (
	"fmt"
	"strconv"
	"strings"

	"kedge/internal/schema"
)

// Mode is the twelve permission bits as chmod takes them. fs.FileMode would drop setuid and setgid.
type Mode uint32

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

func readMode(text string) (any, error) {
	digits := strings.TrimPrefix(text, "0o")
	mode, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 {
		return nil, schema.MustBe("three or four octal digits, such as 0644", text)
	}
	return Mode(mode), nil
}

func checkMode(v schema.Values) error {
	const setID, sticky, worldWritable = 0o6000, 0o1000, 0o002
	mode := schema.Get[Mode](v, "mode")
	switch {
	case v["allowPrivileged"] != nil && v["allowPrivileged"] != false:
	case mode&setID != 0:
		return schema.FieldError{Slot: "mode", Message: fmt.Sprintf("has the setuid or setgid mode %s, which needs allowPrivileged: true", mode)}
	case mode&worldWritable != 0 && mode&sticky == 0:
		return schema.FieldError{Slot: "mode", Message: fmt.Sprintf("has the world-writable mode %s, which needs allowPrivileged: true", mode)}
	}
	return nil
}

// Ownership is an owner and a group, each a name or a number.
type Ownership struct {
	Owner string `json:"owner,omitempty"`
	Group string `json:"group,omitempty"`
}

func ownership(v schema.Values) Ownership {
	return Ownership{Owner: v.Text("owner"), Group: v.Text("group")}
}

// aspects are those of a path: what it is, and the metadata that is declared.
func (o Ownership) aspects(first string, mode *Mode) []string {
	aspects := []string{first}
	if o.Owner != "" {
		aspects = append(aspects, AspectOwner)
	}
	if o.Group != "" {
		aspects = append(aspects, AspectGroup)
	}
	if mode != nil {
		aspects = append(aspects, AspectMode)
	}
	return aspects
}
