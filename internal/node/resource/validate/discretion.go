package validate

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

var (
	// place is how validators name a line of a file.
	place      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(/[^\s:"']+)(?::|:? line )(\d+)`) })
	quotedWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"([^"\n]+)"`) })
)

// discreet hides a validator's complaint if it is about a secret file. That need not be the one at path,
// as a validator reads what that includes too.
func (p judge) discreet(err error, path string) error {
	exit, complained := errors.AsType[*host.ExitError](err)
	if !complained {
		return err
	}
	for _, at := range place().FindAllStringSubmatch(exit.Tails(), -1) {
		// Below a scratch directory, whose name ends in a tilde, a copy has the path of its original.
		name := at[1][strings.Index(at[1], "~/")+1:]
		if p.Secret(name) {
			return hidden(exit, name+":"+at[2])
		}
	}
	return resource.Discreet(err, p.Secret(path))
}

func hidden(exit *host.ExitError, about string) error {
	return fmt.Errorf("%s exited with status %d (its output is hidden, as it is about %s, which is sensitive)", exit.Program, exit.Code, about)
}

// discreetNginx also hides a complaint that quotes a word of a secret file without placing it in another
// file. nginx gives no place for an unknown variable, and the place that it gives may be a link.
func (p judge) discreetNginx(exit *host.ExitError, tree map[string]entry) error {
	for line := range bytes.Lines(exit.Stderr) {
		if at := place().FindSubmatch(line); at != nil && tree[string(at[1])].content != nil {
			continue
		}
		words := quotedWord().FindAllSubmatch(bytes.ToLower(line), -1)
		for name, found := range tree {
			if found.content == nil || !p.Secret(name) {
				continue
			}
			text, err := found.content()
			if text = bytes.ToLower(text); err != nil || slices.ContainsFunc(words, func(word [][]byte) bool { return bytes.Contains(text, word[1]) }) {
				return hidden(exit, name)
			}
		}
	}
	return exit
}
