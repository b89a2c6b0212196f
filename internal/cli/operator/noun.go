package operator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
	"kedge/internal/values"
)

// editAttempts bounds how often an edit of values or labels starts again because somebody else's came first.
const editAttempts = 20

// noun is a kind of object of the API. Its methods make the verbs that all kinds share.
type noun[T any] struct {
	// word is its command, and kind what a sentence calls it.
	word, kind string
	path       string
	// rows is the path of an abridged list that is enough for the table, if there is one.
	rows string
	// key is the argument that names one, and sample such a name for the examples.
	key, sample string
	name        func(T) string
	// locate is set for a kind that the server knows only by UUID. It finds that of the object that key names.
	locate  func(c *call, key string) (uuid string, err error)
	columns []column[T]
	// more prints what show adds below the columns.
	more func(*call, T)
	// entry, if it is set, prints each object of a list in place of the table.
	entry func(*call, T)
	// limit is how many a list shows by default, or 0 for all.
	limit int
}

// column is a line of show and, unless it is a detail, a column of list.
type column[T any] struct {
	title  string
	cell   func(T) terminal.Cell
	detail bool
}

func col[T any](title string, text func(T) string) column[T] {
	return styled(title, func(object T) terminal.Cell { return terminal.Cell{Text: text(object)} })
}

func styled[T any](title string, cell func(T) terminal.Cell) column[T] {
	return column[T]{title: title, cell: cell}
}

func detail[T any](title string, text func(T) string) column[T] {
	c := col(title, text)
	c.detail = true
	return c
}

func (n noun[T]) names() completer { return namesAt(cmp.Or(n.rows, n.path), n.name) }

// item is the path of the object that the first argument names.
func (n noun[T]) item(c *call) (string, error) {
	if n.locate == nil {
		return client.Item(n.path, c.args[0]), nil
	}
	uuid, err := n.locate(c, c.args[0])
	return client.Item(n.path, uuid), err
}

func (n noun[T]) get(c *call) (object T, path string, err error) {
	if path, err = n.item(c); err == nil {
		object, err = client.Get[T](c.ctx, c.api, path)
	}
	return object, path, err
}

// on makes a verb whose argument is one object. flags go into its example.
func (n noun[T]) on(name, short, flags string, run func(*call) error, options ...option) verb {
	return verb{
		use: name + " " + n.key, short: short, options: options, names: n.names(), run: run,
		example: strings.TrimSpace(n.word + " " + name + " " + n.sample + " " + flags),
	}
}

// onLatest is on for verbs that take the object of the key latest, which was made last, unless their argument names
// another. made is that word for this kind.
func (n noun[T]) onLatest(latest, made string) func(name, short, flags string, run func(*call, T) error, options ...option) verb {
	return func(name, short, flags string, run func(*call, T) error, options ...option) verb {
		v := n.on(name, short, flags, func(c *call) error {
			object, err := client.Get[T](c.ctx, c.api, client.Item(n.path, cmp.Or(c.arg(), latest)))
			if err != nil {
				return err
			}
			return run(c, object)
		}, options...)
		v.use = name + " [" + n.key + "]"
		return v.explained(fmt.Sprintf("%s. Without %s it is the %s that was %s last.", short, n.key, n.kind, made))
	}
}

func (v verb) or(aliases ...string) verb {
	v.aliases = aliases
	return v
}

func (v verb) explained(long string) verb {
	v.long = long
	return v
}

// group holds verbs under the noun's word, and borrows the examples of the first few.
func (n noun[T]) group(short string, aliases []string, verbs ...verb) verb {
	var examples []string
	for _, v := range verbs[:min(len(verbs), 3)] {
		first, _, _ := strings.Cut(v.example, "\n")
		examples = append(examples, first)
	}
	name := n.word[strings.LastIndex(n.word, " ")+1:]
	return verb{use: name, aliases: aliases, short: short, example: strings.Join(examples, "\n"), verbs: verbs}
}

func (n noun[T]) list(flags string, filters ...option) verb {
	return verb{
		use: "list", aliases: []string{"ls"}, short: "List the " + n.kind + "s", run: n.printList,
		example: strings.TrimSpace(n.word + " list " + flags), options: append(filters, pageOptions(n.limit)...),
	}
}

func (n noun[T]) printList(c *call) error {
	query, err := c.filtered("", n.limit)
	if err != nil {
		return err
	}
	if c.json && n.limit == 0 {
		// It is whole, so there is nothing to count, and it may be large.
		return ask(c, http.MethodGet, n.path+query, nil, func(json.RawMessage) {})
	}
	objects, total, err := client.Page[[]T](c.ctx, c.api, cmp.Or(n.rows, n.path)+query)
	if err != nil {
		return err
	}
	defer c.noteRest(len(objects), total, n.limit)
	return c.result(objects, func() { n.printTable(c, objects) })
}

// noteRest says that a list stops short. Some lists have no total, so a full page is all that shows it.
func (c *call) noteRest(shown, total, limit int) {
	switch {
	case total > shown:
		c.note(terminal.Dim, "These are %d of %d. --limit and --offset show others.", shown, total)
	case total == 0 && shown == limit && limit > 0 && !c.has("limit"):
		c.note(terminal.Dim, "These are the latest %d. --limit and --offset show others.", shown)
	}
}

func (n noun[T]) printTable(c *call, objects []T) {
	if len(objects) == 0 {
		c.note(terminal.Plain, "No %ss found.", n.kind)
		return
	}
	if n.entry != nil {
		for _, object := range objects {
			n.entry(c, object)
		}
		return
	}
	var header []string
	rows := make([][]terminal.Cell, len(objects))
	for _, column := range n.columns {
		if column.detail {
			continue
		}
		filled := false
		for i, object := range objects {
			cell := column.cell(object)
			if filled = filled || cell.Text != ""; cell.Text == "" {
				cell = terminal.Cell{Text: "-", Style: terminal.Dim}
			}
			rows[i] = append(rows[i], cell)
		}
		if filled {
			header = append(header, strings.ToUpper(column.title))
		}
		for i := range rows {
			rows[i] = rows[i][:len(header)] // a column with nothing in it goes
		}
	}
	c.table(header, rows)
}

func (n noun[T]) show() verb {
	return n.on("show", "Show one "+n.kind, "", n.printOne).or("get")
}

func (n noun[T]) printOne(c *call) error {
	object, _, err := n.get(c)
	if err != nil {
		return err
	}
	return c.result(object, func() { n.describe(c, object) })
}

func (n noun[T]) describe(c *call, object T) {
	var rows [][]terminal.Cell
	for _, column := range n.columns {
		cell, title := column.cell(object), column.title
		for line := range strings.Lines(cell.Text) {
			rows = append(rows, []terminal.Cell{{Text: title, Style: terminal.Dim}, {Text: strings.TrimSuffix(line, "\n"), Style: cell.Style}})
			title = ""
		}
	}
	c.table(nil, rows)
	if n.more != nil {
		n.more(c, object)
	}
}

// report prints what was done to an object, and the object.
func (n noun[T]) report(c *call, done string) func(T) error {
	return printing(c, func(object T) {
		c.say(terminal.Bold, "%s the %s %s.", done, n.kind, n.name(object))
		n.describe(c, object)
	})
}

// create sends its argument as the field of the same name.
func (n noun[T]) create(flags string, options ...option) verb {
	v := n.on("create", "Create one "+n.kind, flags, func(c *call) error {
		body, err := c.body(nil)
		if err != nil {
			return err
		}
		body[strings.ToLower(n.key)] = c.args[0]
		return submit(c, http.MethodPost, n.path, body, n.report(c, "Created"))
	}, options...).or("add", "new")
	v.names = nil
	return v
}

func (n noun[T]) set(flags string, options ...option) verb {
	return n.on("set", "Change one "+n.kind+", leaving alone what no flag names", flags, func(c *call) error {
		path, err := n.item(c)
		if err != nil {
			return err
		}
		return n.patch(c, path)
	}, options...).or("update", "edit")
}

func (n noun[T]) patch(c *call, path string) (err error) {
	for range editAttempts {
		body, expected, failed := c.patchBody(path)
		if failed != nil {
			return failed
		}
		maps.Copy(body, expected)
		err = submit(c, http.MethodPatch, path, body, func(object T) error {
			defer warnUnhurried(c, n.kind+when(n.key != "", " "+n.name(object)))
			return n.report(c, "Changed")(object)
		})
		if client.Status(err) != http.StatusConflict || len(expected) == 0 {
			break
		}
	}
	return err
}

// patchBody is the body of a PATCH. If a flag edits what is there, it reads the object first, and expected has
// the fields that make the server refuse the PATCH once that is out of date.
func (c *call) patchBody(path string) (body, expected fields, err error) {
	var present protocol.Values
	expected = fields{}
	for _, o := range c.options {
		if !o.edits || !c.has(o.flag) || o.field == valuesField && c.has("values") {
			continue
		}
		if present == nil {
			if present, err = client.Get[protocol.Values](c.ctx, c.api, path); err != nil {
				return nil, nil, err
			}
		}
		expected["expected_"+o.field] = values.Clone(fieldsOf(present[o.field]))
	}
	if body, err = c.body(present); err == nil && len(body) == 0 {
		err = fmt.Errorf("no flag says what to change; %s --help lists them", c.cmd.CommandPath())
	}
	return body, expected, err
}

// remove takes what the question says will be lost.
func (n noun[T]) remove(consequence string) verb {
	return n.on("delete", "Delete one "+n.kind, "", func(c *call) error {
		object, path, err := n.get(c)
		if err != nil {
			return err
		}
		return discard(c, path, object, "the "+n.kind+" "+n.name(object), consequence)
	}, yesOption()).or("rm", "remove").explained("Delete one " + n.kind + ". " + consequence)
}

// discard deletes what is at path once the user agrees, and prints object for scripts.
func discard(c *call, path string, object any, what, consequence string) error {
	if !c.is("preview") { // which asks after its review
		if err := c.confirm("Delete %s? %s", what, consequence); err != nil {
			return err
		}
	}
	return submit(c, http.MethodDelete, path, nil, func(any) error {
		return c.result(object, func() { c.tell("Deleted %s.", what) })
	})
}

// locateBy makes a noun's locate. An object answers to its UUID, its ID and the names that aka gives.
// Of several that answer, the newest is meant if the list begins with that, and otherwise none is.
func locateBy[T any](path, kind string, newest bool, aka func(T) (uuid string, names []string)) func(*call, string) (string, error) {
	return func(c *call, key string) (string, error) {
		objects, err := client.Get[[]T](c.ctx, c.api, path)
		var found, ids []string
		for _, object := range objects {
			if uuid, names := aka(object); slices.Contains(append(names, uuid, shortID(uuid)), key) {
				found, ids = append(found, uuid), append(ids, shortID(uuid))
			}
		}
		switch {
		case len(found) == 0:
			return "", cmp.Or(err, fmt.Errorf("there is no %s %q", kind, key))
		case len(found) > 1 && !newest:
			return "", fmt.Errorf("%q fits several %ss: name one of %s", key, kind, strings.Join(ids, ", "))
		}
		return found[0], nil
	}
}

// listOrShow is one verb for a kind that is only read: without an argument it lists.
func (n noun[T]) listOrShow(name, short string, filters ...option) verb {
	v := n.on(name, short, "", func(c *call) error {
		if len(c.args) == 0 {
			return n.printList(c)
		}
		return n.printOne(c)
	}, append(filters, pageOptions(n.limit)...)...)
	v.use, v.example = name+" ["+n.key+"]", n.word+" "+name+"\n"+v.example
	return v
}
