package git

import (
	"errors"
	"fmt"
	"strings"
)

// Head names a remote's default branch.
const Head = "HEAD"

const (
	tagPrefix    = "refs/tags/"
	branchPrefix = "refs/heads/"
	maxRefLength = 255
)

// ErrNotFound means that a repository has no such branch, tag or commit.
var ErrNotFound = errors.New("no such branch, tag or commit")

// CheckRef refuses anything but the plain name of a branch, tag or commit.
func CheckRef(ref string) error {
	if ref == "" || len(ref) > maxRefLength {
		return fmt.Errorf("a git ref must have 1 to %d characters", maxRefLength)
	}
	for _, r := range ref {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._/+-", r) {
			return fmt.Errorf("the git ref %q holds %q: use only letters, digits and . _ / + -", ref, r)
		}
	}
	for part := range strings.SplitSeq(ref, "/") {
		if part == "" || part[0] == '.' || ref[0] == '-' || strings.Contains(part, "..") ||
			strings.HasSuffix(part, ".") || strings.HasSuffix(part, ".lock") {
			return fmt.Errorf("the git ref %q is not a valid name for a branch, tag or commit", ref)
		}
	}
	return nil
}

// TagRef is the ref that means this tag, even if a branch has the same name.
func TagRef(tag string) string { return tagPrefix + tag }

// isObjectID reports whether ref could be a commit's id, whole or abbreviated.
func isObjectID(ref string) bool {
	return len(ref) >= 7 && len(ref) <= 64 && strings.Trim(ref, "0123456789abcdefABCDEF") == ""
}

// IsWholeID reports whether ref is a whole commit id, which no branch or tag of that name may stand in for.
func IsWholeID(ref string) bool { return isObjectID(ref) && (len(ref) == 40 || len(ref) == 64) }

// fullNames lists the refs that ref may be short for.
func fullNames(ref string) []string {
	if ref == Head || strings.HasPrefix(ref, "refs/") {
		return []string{ref}
	}
	return []string{tagPrefix + ref, branchPrefix + ref}
}

// listing maps full ref names to object ids. An annotated tag also has NAME^{}, for what it points to.
type listing map[string]string

// parseListing reads the output of ls-remote or show-ref.
func parseListing(text string) listing {
	refs := listing{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) == 2 {
			refs[fields[1]] = fields[0]
		}
	}
	return refs
}

func (l listing) peeled(name string) string {
	if id, ok := l[name+"^{}"]; ok {
		return id
	}
	return l[name]
}

// find returns the full name that ref stands for. Git would let a tag hide a branch; here that is an error.
func (l listing) find(ref string) (string, error) {
	found := ""
	for _, name := range fullNames(ref) {
		switch {
		case l[name] == "":
		case found == "":
			found = name
		case l.peeled(found) != l.peeled(name):
			return "", fmt.Errorf("it is both a tag and a branch: say %s or %s", found, name)
		}
	}
	if found == "" {
		return "", ErrNotFound
	}
	return found, nil
}
