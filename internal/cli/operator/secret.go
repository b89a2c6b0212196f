package operator

import (
	"errors"
	"net/http"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

func secretVerb() verb {
	name := func(s protocol.Secret) string { return s.Name }
	n := noun[protocol.Secret]{
		word: "secret", kind: "secret", path: protocol.PathSecrets, key: "NAME", sample: "db_password", name: name,
		columns: []column[protocol.Secret]{
			col("Name", name),
			col("Changed", func(s protocol.Secret) string { return clock(s.UpdatedAt) }),
			col("Created", func(s protocol.Secret) string { return clock(s.CreatedAt) }),
		},
	}
	const long = ` The value comes from a prompt, standard input or --file, and never from an argument,
which other users and the shell's history would see. A single line loses its line ending.`
	read := func(c *call) (string, error) { return c.readValue("secret", c.text("file")) }
	set := n.on("set", "Create a secret, or replace its value", "< password.txt", storing(n, true, read), fileOption()).or("update", "rotate")
	create := n.on("create", "Create a secret, unless it exists", "--file password.txt", storing(n, false, read), fileOption()).or("add", "new")
	return n.group("Manage secrets, which values name as {{ secrets.NAME }}", []string{"secrets"},
		n.list("", searchOption("the name")), set.explained(set.short+"."+long), n.show(), create.explained(create.short+"."+long),
		n.remove("Its value cannot be read back first."))
}

func variableVerb() verb {
	name := func(v protocol.Variable) string { return v.Name }
	n := noun[protocol.Variable]{
		word: "var", kind: "variable", path: protocol.PathVariables, key: "NAME", sample: "domain", name: name,
		columns: []column[protocol.Variable]{col("Name", name), col("Value", func(v protocol.Variable) string { return v.Value })},
	}
	read := func(c *call) (string, error) {
		switch given := len(c.args) > 1; {
		case given == c.has("file"):
			return "", errors.New("give either a VALUE or --file")
		case given:
			return c.args[1], nil
		}
		return c.readValue("value", c.text("file"))
	}
	set := n.on("set", "Create a variable, or replace its value", "example.com", storing(n, true, read), fileOption()).or("update")
	create := n.on("create", "Create a variable, unless it exists", "example.com", storing(n, false, read), fileOption()).or("add", "new")
	set.use, create.use = set.use+" [VALUE]", create.use+" [VALUE]"
	return n.group("Manage variables, which values name as {{ vars.NAME }}", []string{"vars", "variable", "variables"},
		n.list("", searchOption("the name")), set, n.show(), create, n.remove("Values that name it will no longer render."))
}

func fileOption() option {
	return option{flag: "file", help: "read the value from this `FILE`; - is standard input"}
}

// storing gives a secret or a variable the value that read returns.
func storing[T any](n noun[T], replace bool, read func(*call) (string, error)) func(*call) error {
	return func(c *call) error {
		name := c.args[0]
		if err := values.CheckName(name); err != nil {
			// It is not quoted, since NAME=VALUE is the likely slip.
			return errors.New("a name is 1 to 128 letters, digits and _ . / -, and begins with a letter, a digit or _")
		}
		value, err := read(c)
		if err != nil {
			return err
		}
		change := protocol.ValueChange{Name: &name, Value: &value}
		done := func(what string) func(T) {
			return func(stored T) {
				c.tell("%s the %s %s.", what, n.kind, name)
				if secret, _ := any(stored).(protocol.Secret); secret.Warning != "" {
					c.warn("%s", secret.Warning)
				}
			}
		}
		if replace {
			if err := ask(c, http.MethodPatch, client.Item(n.path, name), change, done("Changed")); client.Status(err) != http.StatusNotFound {
				return err
			}
		}
		return ask(c, http.MethodPost, n.path, change, done("Created"))
	}
}
