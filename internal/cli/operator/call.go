package operator

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/client"
	"kedge/internal/terminal"
)

// call is one run of a verb. All that it prints is escaped.
type call struct {
	ctx     context.Context
	cmd     *cobra.Command
	args    []string
	options []option
	api     *client.API
	json    bool
	// out takes what is meant for people. With --json it is standard error.
	out     io.Writer
	painter terminal.Painter
}

func newCall(cmd *cobra.Command, args []string, options []option) *call {
	c := &call{ctx: cmd.Context(), cmd: cmd, args: args, options: options, out: cmd.OutOrStdout()}
	if c.json = c.is("json"); c.json {
		c.out = cmd.ErrOrStderr()
	}
	c.painter = terminal.PainterFor(c.out)
	return c
}

func (c *call) connect(login client.Login) (err error) {
	c.api, err = connect(login)
	return err
}

// arg is the first argument, or empty if that is optional and was left out.
func (c *call) arg() string {
	if len(c.args) > 0 {
		return c.args[0]
	}
	return ""
}

// result prints a result as JSON, or else has show print it for people.
func (c *call) result(result any, show func()) error {
	if c.json {
		return terminal.JSON(c.cmd.OutOrStdout(), result)
	}
	show()
	return nil
}

// ask makes one request and prints its answer.
func ask[T any](c *call, method, path string, body any, show func(T)) error {
	answer, err := client.Call[T](c.ctx, c.api, method, path, body)
	if err != nil {
		return err
	}
	return c.result(answer, func() { show(answer) })
}

func (c *call) say(style terminal.Style, format string, args ...any) {
	fmt.Fprintln(c.out, c.paint(style, format, args...))
}

func (c *call) tell(format string, args ...any) { c.say(terminal.Plain, format, args...) }

func (c *call) blank() { fmt.Fprintln(c.out) }

func (c *call) paint(style terminal.Style, format string, args ...any) string {
	return c.painter.Paint(style, terminal.Line(fmt.Sprintf(format, args...)))
}

// block prints text of any number of lines, each after indent.
func (c *call) block(indent, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		fmt.Fprintln(c.out, indent+terminal.Text(strings.TrimSuffix(line, "\n")))
	}
}

// note goes to standard error, so that it never ends up in a pipe.
func (c *call) note(style terminal.Style, format string, args ...any) {
	stderr := c.cmd.ErrOrStderr()
	fmt.Fprintln(stderr, terminal.PainterFor(stderr).Paint(style, terminal.Line(fmt.Sprintf(format, args...))))
}

func (c *call) warn(format string, args ...any) { c.note(terminal.Yellow, "warning: "+format, args...) }

func (c *call) table(header []string, rows [][]terminal.Cell) {
	_ = terminal.Table(c.out, c.painter, header, rows) // as with every other line for people
}

// explain puts an error in the terms of the command line.
func (c *call) explain(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w\nGive the server's CA, ca.pem in its data directory, to kedge login --ca or in %s", err, caVariable)
	}
	switch client.Status(err) {
	case http.StatusUnauthorized:
		return fmt.Errorf("the server refuses the token: %w", err)
	case http.StatusUnprocessableEntity:
		detail := strings.TrimPrefix(err.Error(), "query.")
		cause := strings.TrimLeft(detail, "abcdefghijklmnopqrstuvwxyz_")
		for _, o := range c.options {
			if o.field != "" && o.field+cause == detail && (c.has(o.flag) || o.toggle) {
				return fmt.Errorf("--%s%s", o.flag, cause)
			}
		}
	}
	return err
}
