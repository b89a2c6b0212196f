package schema

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"kedge/internal/values"
)

const (
	// MaxPath is the length of the longest path.
	MaxPath = 4095
	// MaxID is the largest uid or gid: the next one means "unchanged" to the kernel.
	MaxID   = min(math.MaxUint32-1, math.MaxInt)
	maxName = 255
)

// The kinds that several types of resource use.
var (
	Text     = TextOf(anyText)
	Boolean  = &Kind{Scalar: "boolean", One: readBoolean}
	Command  = &Kind{One: readShellCommand, Many: ReadArguments, IsCommand: true}
	Duration = &Kind{One: readDuration}
	// Account is a user or a group that is only looked up.
	Account   = TextOf(accountNameOrID)
	Address   = TextOf(Matching("host:port", isAddress))
	LayerPath = TextOf(layerPath)
	Secret    = TextOf(secretName)
)

// IsLine reports whether text is one line with no control character but tabs.
func IsLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

// IsWord reports whether text is one word.
func IsWord(text string) bool {
	return text != "" && IsLine(text) && !strings.ContainsFunc(text, unicode.IsSpace)
}

// MadeOf reports whether text is ASCII letters, digits and the extra characters. It starts with a
// letter, a digit or _, so that no tool takes it for an option.
func MadeOf(text, extra string) bool {
	for i, r := range text {
		plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_'
		if !plain && (i == 0 || !strings.ContainsRune(extra, r)) {
			return false
		}
	}
	return text != "" && len(text) <= maxName
}

// NameOf is the rule for a name that is MadeOf the extra characters.
func NameOf(what, extra string) Rule {
	return Matching(fmt.Sprintf("%s: a letter or digit, then those or any of _%s", what, extra), func(text string) bool { return MadeOf(text, extra) })
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// OneLine is the rule for a line.
func OneLine(text string) (string, error) {
	// A block scalar ends in a newline that nobody means.
	text = strings.TrimSuffix(text, "\n")
	if !IsLine(text) {
		return "", MustBe("one line", text)
	}
	return text, nil
}

// FilledLine is the rule for a line that is not blank.
func FilledLine(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty")
	}
	return OneLine(text)
}

func anyText(text string) (string, error) { return text, nil }

// AbsolutePath is the rule for any path on a machine.
func AbsolutePath(text string) (string, error) {
	if !path.IsAbs(text) || !IsLine(text) || len(text) > MaxPath || strings.Contains(text+"/", "/../") {
		return "", MustBe("an absolute path without ..", text)
	}
	return path.Clean(text), nil
}

// ManagedPath is the rule for a path that a resource changes.
func ManagedPath(text string) (string, error) {
	clean, err := AbsolutePath(text)
	if clean == "/" {
		return "", errors.New("must not be the root directory")
	}
	return clean, err
}

// FilePath catches a placeholder that came out empty, as in /etc/nginx/{{ item.value }}.
func FilePath(text string) (string, error) {
	if strings.HasSuffix(text, "/") {
		return "", MustBe("the path of a file", text)
	}
	return ManagedPath(text)
}

func layerPath(text string) (string, error) {
	if text == "" || path.IsAbs(text) || !IsLine(text) {
		return "", MustBe("a path relative to the layer's directory", text)
	}
	return path.Clean(text), nil
}

func secretName(text string) (string, error) {
	if values.CheckName(text) != nil || path.Clean(text) != text {
		return "", MustBe("the name of a secret: letters, digits and _ . / -", text)
	}
	return text, nil
}

// CheckSecretName checks a name that a template gives literally.
func CheckSecretName(name string) error {
	_, err := secretName(name)
	return err
}

// AccountName is the rule for a user or group that may be created.
func AccountName(text string) (string, error) {
	if !MadeOf(strings.TrimSuffix(text, "$"), ".-@") || isNumber(text) {
		return "", MustBe("the name of a user or group", text)
	}
	return text, nil
}

// accountNameOrID is for an account that is only looked up. A directory service may call one
// "domain users", CORP\ann or józef.
func accountNameOrID(text string) (string, error) {
	if isNumber(text) {
		if id, err := strconv.ParseUint(text, 10, 32); err == nil && id <= MaxID {
			return strconv.FormatUint(id, 10), nil
		}
	}
	if text == "" || len(text) > maxName || !IsLine(text) || isNumber(text) || text[0] == '-' ||
		strings.TrimSpace(text) != text || strings.ContainsAny(text, ":,/\t") {
		return "", MustBe("the name of a user or group", text)
	}
	return text, nil
}

// URLWith is the rule for a URL with one of the schemes.
func URLWith(schemes ...string) Rule {
	return Matching("a URL that starts with "+strings.Join(schemes, ":// or ")+"://", func(text string) bool {
		// dnf expands $releasever and the like, which the parser would refuse in a host name.
		address, err := url.Parse(strings.ReplaceAll(text, "$", ""))
		return err == nil && IsWord(text) && slices.Contains(schemes, address.Scheme) && (address.Host != "" || address.Scheme == "file")
	})
}

func readDuration(text string) (any, error) {
	if isNumber(text) {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return nil, MustBe("a time such as 30s or 5m", text)
	}
	return duration, nil
}

// ReadArguments checks a program and its arguments.
func ReadArguments(arguments []string) (any, error) {
	if len(arguments) == 0 || strings.TrimSpace(arguments[0]) == "" {
		return nil, errors.New("must name a program")
	}
	if slices.ContainsFunc(arguments, func(argument string) bool { return strings.Contains(argument, "\x00") }) {
		return nil, errors.New("must not hold a NUL character")
	}
	return arguments, nil
}

func readShellCommand(script string) (any, error) {
	if strings.TrimSpace(script) == "" {
		return nil, errors.New("must not be empty")
	}
	return ReadArguments([]string{"/bin/sh", "-c", script})
}

func isAddress(text string) bool {
	_, port, err := net.SplitHostPort(text)
	number, _ := strconv.ParseUint(port, 10, 32)
	return err == nil && IsWord(text) && 0 < number && number < 1<<16
}
