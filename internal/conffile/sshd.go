package conffile

import (
	"errors"
	"slices"
	"strings"
)

// sshd is OpenSSH's sshd_config. Its sections are Match blocks, named by their whole first line.
type sshd struct{}

func (sshd) style() style {
	return style{separator: " ", indent: "\t", header: func(name string) string { return name }}
}

func (sshd) fold(key Key) Key {
	name := sshdKeyword(key.name())
	if block := sshdBlock(key[0]); len(key) > 1 && block != "" {
		return Key{block, name}
	}
	return Key{name}
}

// sshdKeyword is a keyword as sshd -T prints it.
func sshdKeyword(name string) string {
	switch name = strings.ToLower(name); name {
	case "challengeresponseauthentication", "skeyauthentication":
		return "kbdinteractiveauthentication"
	case "pubkeyacceptedkeytypes":
		return "pubkeyacceptedalgorithms"
	case "hostbasedacceptedkeytypes":
		return "hostbasedacceptedalgorithms"
	case "dsaauthentication":
		return "pubkeyauthentication"
	case "keepalive":
		return "tcpkeepalive"
	}
	return name
}

// sshdBlock folds the case of a Match line's keywords, and not that of their arguments. "Match all" is global.
func sshdBlock(line string) string {
	words := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(line))
	for i := range words {
		if i == 0 || i%2 == 1 {
			words[i] = strings.ToLower(words[i])
		}
	}
	if block := strings.Join(words, " "); block != "match all" {
		return block
	}
	return ""
}

func (sshd) checkKey(key Key) error {
	switch name := sshdKeyword(key.name()); {
	case len(key) > 2, len(key) == 2 && (!strings.HasPrefix(sshdBlock(key[0]), "match ") || strings.Contains(key[0], "#")):
		return errors.New(`can lie only in a block such as "Match User git"`)
	case !madeOf(name, "") || name == "match":
		return errors.New("is not a keyword of sshd")
	case name == "include":
		return errors.New("means something else in each place; write it with a Line")
	}
	return nil
}

// sshdRepeats reports whether a keyword takes one line for each entry of a list.
func sshdRepeats(keyword string) bool {
	return slices.Contains([]string{"port", "listenaddress", "hostkey", "hostcertificate", "subsystem"}, keyword)
}

// sshdAddsUp reports whether every line of a keyword counts. For any other, the first one wins.
func sshdAddsUp(keyword string) bool {
	return sshdRepeats(keyword) || slices.Contains([]string{"acceptenv", "allowusers", "allowgroups", "denyusers", "denygroups"}, keyword)
}

func (sshd) values(e Entry) ([]string, error) {
	keyword := sshdKeyword(e.Key.name())
	values, err := plainValues(e.Value, sshdText, true)
	switch {
	case err != nil || len(values) == 0 || sshdRepeats(keyword):
		return values, err
	case keyword == "ciphers" || keyword == "macs" || strings.HasSuffix(keyword, "algorithms"):
		return []string{strings.Join(values, ",")}, nil
	}
	return []string{strings.Join(values, " ")}, nil
}

func sshdText(value any) (string, error) {
	switch value {
	case true:
		return "yes", nil
	case false:
		return "no", nil
	case "":
		return "", errors.New("is empty, which sshd refuses; list the key in unset")
	}
	return scalarText(value)
}

func (sshd) scan(text string) ([]item, error) {
	return scanLines(text, func(it *item, content span) error {
		at, length := wordEnd(text, content), 0
		if next := skip(text[:content.end], at, blanks); next < content.end && text[next] == '=' {
			at, length = next, 1
		}
		it.cut(text, content, at, length)
		it.dropComment(text)
		switch it.name = sshdKeyword(it.name); {
		case !madeOf(it.name, ""):
			return errors.New("invalid sshd_config: the line starts with no keyword")
		case it.meaning == "":
			return errors.New("invalid sshd_config: the keyword has no argument")
		case it.name == "match":
			it.kind, it.section = headerItem, sshdBlock(text[content.start:it.value.end])
		}
		return nil
	})
}

// Directive is a line of an sshd_config that is no Match line.
type Directive struct {
	// Key is canonical.
	Key   Key
	Value string
	Line  int
}

// AddsUp reports whether the line counts even after another one with its key.
func (d Directive) AddsUp() bool { return sshdAddsUp(d.Key.name()) }

// Directives lists the lines of an sshd_config.
func Directives(text string) (directives []Directive, err error) {
	_, text = cutMark(text)
	items, err := sshd{}.scan(text)
	for i, it := range items {
		if it.kind != keyItem {
			continue
		}
		d := Directive{Key: Key{it.name}, Value: it.value.of(text), Line: i + 1}
		if it.section != "" {
			d.Key = Key{it.section, it.name}
		}
		directives = append(directives, d)
	}
	return directives, err
}
