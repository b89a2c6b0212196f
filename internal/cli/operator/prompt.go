package operator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kedge/internal/terminal"
)

const (
	// maxTextBytes is above the server's own limit for a secret, whose message is the better one.
	maxTextBytes = 1 << 20
	// maxTypedBytes is below the length at which terminals silently cut a line.
	maxTypedBytes = 1000
)

// keyboard returns the descriptor of standard input, and whether somebody is typing there.
func (c *call) keyboard() (fd int, typing bool) {
	file, ok := c.cmd.InOrStdin().(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// confirm returns nil if the user agrees, at the terminal or with --yes.
func (c *call) confirm(format string, args ...any) error {
	if c.is("yes") {
		return nil
	}
	question := fmt.Sprintf(format, args...)
	if _, typing := c.keyboard(); !typing {
		return fmt.Errorf("there is no terminal to ask on, so this needs --yes: %s", question)
	}
	fmt.Fprint(c.cmd.ErrOrStderr(), terminal.Line(question), " [y/N] ")
	answer, err := interruptible(c.ctx, func() ([]byte, error) { return bufio.NewReader(c.cmd.InOrStdin()).ReadBytes('\n') })
	if err != nil {
		fmt.Fprintln(c.cmd.ErrOrStderr())
	}
	if word := strings.ToLower(strings.TrimSpace(string(answer))); word != "y" && word != "yes" {
		return errors.New("not confirmed, so it was not done")
	}
	return nil
}

// interruptible leaves a read behind when the user presses Ctrl-C, which only cancels ctx.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// readWord is readText for what can hold no spaces, such as a token.
func (c *call) readWord(what, file string) (string, error) {
	text, err := c.readText(what, file)
	return strings.TrimSpace(text), err
}

// readValue is readText for a secret or a variable. A single line loses its ending and the blank lines after
// it. Several lines stay as they are, since a key in PEM needs its last ending.
func (c *call) readValue(what, file string) (string, error) {
	text, err := c.readText(what, file)
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		if strings.TrimSpace(text[end:]) != "" {
			return text, nil
		}
		text = text[:end]
	}
	if text != strings.TrimSpace(text) {
		c.warn("the %s begins or ends with a space, which is kept", what)
	}
	return text, err
}

// readText reads a file or, for no name or "-", standard input, where a terminal does not echo it.
func (c *call) readText(what, file string) (string, error) {
	data, err := c.readBytes(what, file)
	text := strings.TrimPrefix(string(data), "\ufeff")
	switch {
	case err != nil:
	case len(data) > maxTextBytes:
		err = fmt.Errorf("it is larger than %d MiB", maxTextBytes>>20)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		err = errors.New("it is not text in UTF-8: save it as that, or encode it with base64")
	case strings.TrimSpace(text) == "":
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the %s: %w", what, err)
	}
	return text, nil
}

func (c *call) readBytes(what, file string) ([]byte, error) {
	source := c.cmd.InOrStdin()
	if file != "" && file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	} else if fd, typing := c.keyboard(); typing {
		return c.readHidden(what, fd)
	}
	return interruptible(c.ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(source, maxTextBytes+1)) })
}

// readHidden reads one line. It refuses a paste of several, and takes them all so that no shell runs the rest.
func (c *call) readHidden(what string, fd int) ([]byte, error) {
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer fmt.Fprintln(c.cmd.ErrOrStderr())
	defer func() { _ = term.Restore(fd, before) }() // after Ctrl-C, the read that would do it never ends
	fmt.Fprintf(c.cmd.ErrOrStderr(), "Enter the %s (it is not shown): ", what)
	line, err := interruptible(c.ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	if err == nil && (discardTyped(fd) || len(line) >= maxTypedBytes) {
		err = errors.New("a prompt takes only one line, of under 1000 bytes: give this as a file")
	}
	return line, err
}

// discardTyped reads what follows at once on a terminal, and reports whether that was more than blank lines.
func discardTyped(fd int) (more bool) {
	const pauseMS = 50
	_, _ = term.MakeRaw(fd) // so that a last line with no ending is read too; the caller restores the mode
	for buffer := make([]byte, maxTypedBytes); ; {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, pauseMS); ready <= 0 {
			return more
		}
		n, _ := unix.Read(fd, buffer)
		if n <= 0 {
			return more
		}
		more = more || strings.TrimSpace(string(buffer[:n])) != ""
	}
}
