package host

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// pipeGrace is how long a background child may hold the output open after the command has ended.
	pipeGrace = time.Second
	// keptEnd is how much is kept of the end of a stream that is too long.
	keptEnd = 64 << 10
	// A tail has so many lines, and more than one only within so many bytes.
	tailLines, tailBytes = 10, 3 << 10
)

// Output is what a command left behind.
type Output struct {
	Stdout, Stderr []byte
	// Code is the exit status, or -1 when the command did not start or was killed.
	Code int
	// Truncated means that a stream passed MaxOutput. What is left of it is its first lines or, if the
	// command failed, its last.
	Truncated bool
}

// Tail is the last few whole lines of the errors, or else of the output.
func (o Output) Tail() string { return cmp.Or(tail(o.Stderr), tail(o.Stdout)) }

// Tails is the last few whole lines of the output and then of the errors, for a program that may
// explain its failure on either.
func (o Output) Tails() string { return strings.TrimSpace(tail(o.Stdout) + "\n" + tail(o.Stderr)) }

func tail(stream []byte) string {
	// A carriage return ends a line on a terminal, such as the one that apt gives dpkg, and in a progress bar.
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(bytes.TrimSpace(stream))), "\n")
	first, size := len(lines)-1, len(lines[len(lines)-1])
	for ; first > 0 && len(lines)-first < tailLines; first-- {
		if size += len(lines[first-1]); size > tailBytes {
			break
		}
	}
	return strings.Join(lines[first:], "\n")
}

// capped keeps the start and the end of a stream.
type capped struct {
	start, end []byte
	room       int
	full       bool
	// filled may be nil.
	filled func()
}

func (c *capped) Write(p []byte) (int, error) {
	n := min(len(p), c.room-len(c.start))
	if n < len(p) && !c.full && c.filled != nil {
		c.filled()
	}
	c.start, c.full = append(c.start, p[:n]...), c.full || n < len(p)
	if c.end = append(c.end, p...); len(c.end) > 2*keptEnd {
		c.end = slices.Delete(c.end, 0, len(c.end)-keptEnd)
	}
	return len(p), nil
}

// lines drops a line that was cut, since half of a secret would escape redaction.
func (c *capped) lines(last bool) []byte {
	switch {
	case !c.full:
		return c.start
	case !last:
		return c.start[:bytes.LastIndexByte(c.start, '\n')+1]
	}
	if cut := bytes.IndexAny(c.end, "\r\n"); cut >= 0 {
		return c.end[cut+1:]
	}
	return nil
}

// pipes connect a command to its streams. Those of os/exec would be Kedge's, so that another user's
// command could not open them by name, as /dev/stdin or /dev/stderr.
type pipes struct {
	ours, theirs []*os.File
	copying      sync.WaitGroup
}

// connect leaves the command no input if that is nil. Call close whatever it returns.
func (p *pipes) connect(cmd *exec.Cmd, input []byte, stdout, stderr io.Writer) (err error) {
	if cmd.Stdout, err = p.open(cmd, stdout, nil); err != nil {
		return err
	}
	if cmd.Stderr, err = p.open(cmd, stderr, nil); err != nil || input == nil {
		return err
	}
	cmd.Stdin, err = p.open(cmd, nil, input)
	return err
}

// open returns the command's end of a pipe that fills to, or else carries the input.
func (p *pipes) open(cmd *exec.Cmd, to io.Writer, input []byte) (*os.File, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if to == nil {
		ours, theirs = theirs, ours
	}
	p.ours, p.theirs = append(p.ours, ours), append(p.theirs, theirs)
	p.copying.Go(func() { // a command need not read its input, and its status says how it went
		if to != nil {
			_, _ = io.Copy(to, ours)
		} else {
			_, _ = ours.Write(input)
		}
		ours.Close()
	})
	if user := cmd.SysProcAttr.Credential; user != nil {
		err = theirs.Chown(int(user.Uid), int(user.Gid))
	}
	return theirs, err
}

// close waits for the rest of the output, once the command has ended.
func (p *pipes) close() {
	for i := range p.ours {
		p.theirs[i].Close()
		_ = p.ours[i].SetDeadline(time.Now().Add(pipeGrace)) // it may be closed already
	}
	p.copying.Wait()
}
