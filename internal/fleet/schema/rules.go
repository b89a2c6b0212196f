package schema

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"kedge/internal/manifest"
	"kedge/internal/values"
)

const (
	maxPath = 4095
	maxName = 255
)

func isLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

func isWord(text string) bool {
	return text != "" && isLine(text) && !strings.ContainsFunc(text, unicode.IsSpace)
}

// madeOf reports whether text is ASCII letters, digits and the extra characters. It starts with a
// letter, a digit or _, so that no tool takes it for an option.
func madeOf(text, extra string) bool {
	for i, r := range text {
		plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_'
		if !plain && (i == 0 || !strings.ContainsRune(extra, r)) {
			return false
		}
	}
	return text != "" && len(text) <= maxName
}

func nameOf(what, extra string) rule {
	return matching(fmt.Sprintf("%s: a letter or digit, then those or any of _%s", what, extra), func(text string) bool { return madeOf(text, extra) })
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// ResourceName checks the name of a resource, and returns the one spelling of a Sysctl's.
func ResourceName(t manifest.Type, name string) (string, error) {
	if name == "" || len(name) > maxPath || !isLine(name) || strings.ContainsAny(name, "[]*?\t") || strings.TrimSpace(name) != name {
		return "", mustBe("one line without [ ] * or ?", name)
	}
	if t == manifest.TypeSysctl {
		return manifest.SysctlName(name), nil
	}
	return name, nil
}

func reference(text string) (manifest.Ref, error) {
	ref, err := manifest.ParseRef(text)
	if err != nil {
		typeName, _, hasName := strings.Cut(text, "[")
		if _, err := ParseType(typeName); err != nil && hasName {
			return ref, fmt.Errorf("names an %w", err)
		}
		return ref, mustBe("a reference such as Package[nginx]", text)
	}
	if ref.Type == manifest.TypeSysctl {
		ref.Name = manifest.SysctlName(ref.Name)
	}
	return ref, nil
}

func sysctlName(text string) (string, error) {
	name := manifest.SysctlName(text)
	parts := strings.Split(name, ".")
	if !madeOf(name, "./-@:+") || len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return strings.Trim(part, "/") == "" }) {
		return "", mustBe("a kernel parameter such as net.ipv4.ip_forward", text)
	}
	return name, nil
}

func oneLine(text string) (string, error) {
	// A block scalar ends in a newline that nobody means.
	text = strings.TrimSuffix(text, "\n")
	if !isLine(text) {
		return "", mustBe("one line", text)
	}
	return text, nil
}

func filledLine(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty")
	}
	return oneLine(text)
}

func anyText(text string) (string, error) { return text, nil }

func absolutePath(text string) (string, error) {
	if !path.IsAbs(text) || !isLine(text) || len(text) > maxPath || strings.Contains(text+"/", "/../") {
		return "", mustBe("an absolute path without ..", text)
	}
	return path.Clean(text), nil
}

func managedPath(text string) (string, error) {
	clean, err := absolutePath(text)
	if clean == "/" {
		return "", errors.New("must not be the root directory")
	}
	return clean, err
}

// filePath catches a placeholder that came out empty, as in /etc/nginx/{{ item.value }}.
func filePath(text string) (string, error) {
	if strings.HasSuffix(text, "/") {
		return "", mustBe("the path of a file", text)
	}
	return managedPath(text)
}

func accountPath(text string) (string, error) {
	if strings.Contains(text, ":") {
		return "", mustBe("a path without a colon", text)
	}
	return absolutePath(text)
}

func layerPath(text string) (string, error) {
	if text == "" || path.IsAbs(text) || !isLine(text) {
		return "", mustBe("a path relative to the layer's directory", text)
	}
	return path.Clean(text), nil
}

func secretName(text string) (string, error) {
	if values.CheckName(text) != nil || path.Clean(text) != text {
		return "", mustBe("the name of a secret: letters, digits and _ . / -", text)
	}
	return text, nil
}

// CheckSecretName checks a name that a template gives literally.
func CheckSecretName(name string) error {
	_, err := secretName(name)
	return err
}

func accountName(text string) (string, error) {
	if !madeOf(strings.TrimSuffix(text, "$"), ".-@") || isNumber(text) {
		return "", mustBe("the name of a user or group", text)
	}
	return text, nil
}

// accountNameOrID is for an account that is only looked up. A directory service may call one
// "domain users", CORP\ann or józef.
func accountNameOrID(text string) (string, error) {
	if id, err := strconv.ParseUint(text, 10, 32); err == nil && id <= maxID {
		return strconv.FormatUint(id, 10), nil
	}
	if text == "" || len(text) > maxName || !isLine(text) || isNumber(text) || text[0] == '-' ||
		strings.TrimSpace(text) != text || strings.ContainsAny(text, ":,/\t") {
		return "", mustBe("the name of a user or group", text)
	}
	return text, nil
}

// packageName refuses a final - because apt reads it as an order to remove.
func packageName(text string) (string, error) {
	if !madeOf(text, ".+-:@") || strings.HasSuffix(text, "-") || strings.Count(text, ":") > 1 ||
		slices.Contains([]string{".deb", ".rpm", ".apk"}, path.Ext(text)) {
		return "", mustBe("the name of a package, with no version, pattern or file suffix", text)
	}
	return text, nil
}

func isVersion(text string) bool {
	return text == "" || madeOf(text, ".+-:~^") && !strings.HasSuffix(text, "-")
}

func urlWith(schemes ...string) rule {
	return matching("a URL that starts with "+strings.Join(schemes, ":// or ")+"://", func(text string) bool {
		// dnf expands $releasever and the like, which the parser would refuse in a host name.
		address, err := url.Parse(strings.ReplaceAll(text, "$", ""))
		return err == nil && isWord(text) && slices.Contains(schemes, address.Scheme) && (address.Host != "" || address.Scheme == "file")
	})
}

func checksum(text string) (string, error) {
	sum, err := hex.DecodeString(strings.TrimPrefix(text, "sha256:"))
	if err != nil || len(sum) != 32 {
		return "", mustBe("64 hexadecimal digits", text)
	}
	return hex.EncodeToString(sum), nil
}

func isAddress(text string) bool {
	_, port, err := net.SplitHostPort(text)
	number, _ := strconv.ParseUint(port, 10, 32)
	return err == nil && isWord(text) && 0 < number && number < 1<<16
}

func expression(text string) (string, error) {
	_, err := syntax.Parse(text, syntax.Perl)
	if fault, invalid := errors.AsType[*syntax.Error](err); invalid {
		return "", mustBe(fmt.Sprintf("a regular expression (%s)", fault.Code), text)
	}
	return filledLine(text)
}

func sysctlValue(text string) (string, error) {
	line, err := oneLine(text)
	return strings.Join(strings.Fields(line), " "), err
}

func authorizedKey(text string) (string, error) { return filledLine(strings.TrimSpace(text)) }

func readMode(text string) (any, error) {
	digits := strings.TrimPrefix(text, "0o")
	mode, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 {
		return nil, mustBe("three or four octal digits, such as 0644", text)
	}
	return manifest.Mode(mode), nil
}

func readDuration(text string) (any, error) {
	if isNumber(text) {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return nil, mustBe("a time such as 30s or 5m", text)
	}
	return duration, nil
}

func readArguments(arguments []string) (any, error) {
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
	return readArguments([]string{"/bin/sh", "-c", script})
}

func readValidateCommand(arguments []string) (any, error) {
	if !slices.ContainsFunc(arguments, func(argument string) bool { return strings.Contains(argument, "%s") }) {
		return nil, errors.New("must have %s where the staged file goes")
	}
	return readArguments(arguments)
}

func readEnvironment(variables map[string]string) (any, error) {
	for name, value := range variables {
		if !madeOf(name, "") || strings.Contains(value, "\x00") {
			return nil, errors.New("must have names of letters, digits and _, and no NUL in a value")
		}
	}
	return variables, nil
}

// PasswordHash checks the secret that a passwordRef names. The error does not show it.
func PasswordHash(secret string) (string, error) {
	hash := strings.TrimSpace(secret)
	if !isWord(hash) || strings.Contains(hash, ":") || !strings.ContainsAny(hash[:1], "$!*") {
		return "", errors.New("must name a secret that holds a password hash, as mkpasswd writes it")
	}
	return hash, nil
}
