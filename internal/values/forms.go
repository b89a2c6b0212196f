package values

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf16"
)

// MinSecretLength is the length below which a secret is likely to match, and so hide, innocent text.
// Parts of a secret, and its base64 forms, are hidden only from this length on.
const MinSecretLength = 6

// forms lists the texts that would give a secret away. Some may be empty or repeated.
func forms(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	found := append(escaped(trimmed), base64Forms(trimmed)...)
	if trimmed != secret {
		found = append(found, base64Forms(secret)...)
	}
	for _, part := range parts(trimmed) {
		if part != trimmed && len(part) >= MinSecretLength {
			found = append(found, escaped(part)...)
		}
	}
	return found
}

// parts are what survives when a secret is indented, diffed or reformatted: its lines and, if it is JSON, its strings.
func parts(secret string) []string {
	var found []string
	for line := range strings.Lines(secret) {
		found = append(found, strings.TrimSpace(line))
	}
	var document any
	if secret[0] == '{' && json.Unmarshal([]byte(secret), &document) == nil {
		MapStrings(document, func(text string) string {
			found = append(append(found, text), strings.Split(text, "\n")...)
			return text
		})
	}
	return found
}

// escaped returns text as it is, and as the usual encoders of JSON, Python, YAML, shells and URLs write it.
func escaped(text string) []string {
	if !strings.ContainsFunc(text, needsEscape) {
		return []string{text}
	}
	quoted := jsonString(text)
	inJSON := quoted[1 : len(quoted)-1]
	twice := jsonString(inJSON)
	var htmlSafe bytes.Buffer
	json.HTMLEscape(&htmlSafe, []byte(inJSON))
	inURL := strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	inPython := strings.ReplaceAll(inJSON, `\"`, `"`)
	return []string{
		text, inJSON, twice[1 : len(twice)-1], htmlSafe.String(), asciiOnly(inJSON), strings.ReplaceAll(inJSON, "/", `\/`),
		inPython, strings.ReplaceAll(inPython, "'", `\'`),
		strings.ReplaceAll(text, "'", "''"), strings.ReplaceAll(text, "'", `'\''`), strings.ReplaceAll(text, "'", `'"'"'`),
		inURL, strings.ReplaceAll(inURL, "%2F", "/"), url.QueryEscape(text), url.PathEscape(text), url.User(text).String(),
	}
}

func needsEscape(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

func jsonString(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

func asciiOnly(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < 0x80 {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(out)
}

// base64Forms returns the encodings of text alone and, for each offset that it may have within longer
// data, the characters that depend on nothing else.
func base64Forms(text string) []string {
	var found []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for offset := range 3 {
			data := append(make([]byte, offset, offset+len(text)), text...)
			encoded := encoding.EncodeToString(data)
			if own := encoded[(offset*8+5)/6 : len(data)*8/6]; len(own) >= MinSecretLength {
				found = append(found, own)
			}
			if offset == 0 && len(encoded) >= MinSecretLength {
				found = append(found, encoded, strings.TrimRight(encoded, "="))
			}
		}
	}
	return found
}
