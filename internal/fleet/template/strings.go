package template

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"

	"kedge/internal/fleet/shell"
)

// bytesPerStep is how much text a helper may scan for the price of one step.
const bytesPerStep = 256

// scanning is for helpers that read all of their text, and may write little of it.
func scanning(run func(*Scope, []string) (any, error)) func(*Scope, []any) (any, error) {
	return func(s *Scope, args []any) (any, error) {
		words, err := texts(args)
		if err != nil {
			return nil, err
		}
		for _, word := range words {
			if err := s.work(len(word) / bytesPerStep); err != nil {
				return nil, err
			}
		}
		return run(s, words)
	}
}

func unary(run func(string) string) func(*Scope, []any) (any, error) {
	return scanning(func(_ *Scope, t []string) (any, error) { return run(t[0]), nil })
}

// textLast adapts a function of package strings, so that the text can come through a pipe.
func textLast[T any](run func(text, part string) T) func(*Scope, []any) (any, error) {
	return scanning(func(_ *Scope, t []string) (any, error) { return run(t[1], t[0]), nil })
}

func replace(s *Scope, t []string) (any, error) {
	old, replacement, text := t[0], t[1], t[2]
	if err := s.affords(len(text) + strings.Count(text, old)*(len(replacement)-len(old))); err != nil {
		return nil, err
	}
	return strings.ReplaceAll(text, old, replacement), nil
}

func split(s *Scope, args []any) (any, error) {
	return scanning(func(s *Scope, t []string) (any, error) {
		separator, text := t[0], t[1]
		if err := s.work(strings.Count(text, separator)); err != nil {
			return nil, err
		}
		from, parts := rewrites.originOf(text+separator, args), []any{}
		for part := range strings.SplitSeq(text, separator) {
			parts = append(parts, from.rewritten(part).of(part))
		}
		return parts, nil
	})(s, args)
}

func encodeBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// decodeBase64 takes all that it decodes for text from outside the repository. Base64 means nothing to
// a shell, so it was not followed on its way here.
func decodeBase64(s *Scope, args []any) (any, error) {
	return scanning(func(_ *Scope, t []string) (any, error) {
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(t[0]))
		if err != nil {
			return nil, errors.New("the text is not base64")
		}
		text := string(decoded)
		from := vouches.originOf(text, args)
		if !shell.Plain(text) {
			from.outside = []piece{{text, "what b64dec decodes"}}
		}
		return from.of(text), s.spend(len(text))
	})(s, args)
}

func hexSHA256(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func regexMatch(s *Scope, t []string) (any, error) {
	compiled, err := compilePattern(t[0])
	if err != nil {
		return nil, err
	}
	// At worst, a match runs each instruction for each byte.
	const runsPerStep = 16
	if err := s.work(compiled.instructions * (1 + len(t[1])) / runsPerStep); err != nil {
		return nil, err
	}
	return compiled.MatchString(t[1]), nil
}

type pattern struct {
	*regexp.Regexp
	instructions int
}

// patterns keeps each host of a fleet from compiling the same ones. It is emptied when it is full.
var patterns struct {
	sync.Mutex
	compiled map[string]pattern
}

func compilePattern(source string) (pattern, error) {
	const maxLength, maxKept = 4096, 256
	if len(source) > maxLength {
		return pattern{}, fmt.Errorf("the pattern is past the %w of %d bytes", ErrLimit, maxLength)
	}
	patterns.Lock()
	defer patterns.Unlock()
	if compiled, kept := patterns.compiled[source]; kept {
		return compiled, nil
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if fault, is := errors.AsType[*syntax.Error](err); is {
		// The error itself quotes the pattern, which may hold a secret.
		return pattern{}, fmt.Errorf("the pattern is not a regular expression: %s", fault.Code)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return pattern{}, err
	}
	compiled := pattern{instructions: len(program.Inst)}
	if compiled.Regexp, err = regexp.Compile(source); err != nil {
		return pattern{}, err
	}
	if patterns.compiled == nil || len(patterns.compiled) == maxKept {
		patterns.compiled = map[string]pattern{}
	}
	patterns.compiled[source] = compiled
	return compiled, nil
}
