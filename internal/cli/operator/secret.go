package operator

import (
	"cmp"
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
			col("Environments", func(s protocol.Secret) string { return when(s.NoDefault, "only ") + commas(s.Environments...) }),
			col("Changed", func(s protocol.Secret) string { return clock(s.UpdatedAt) }),
			col("Created", func(s protocol.Secret) string { return clock(s.CreatedAt) }),
		},
	}
	const long = ` The value comes from a prompt, standard input or --file, and never from an argument,
which other users and the shell's history would see. A single line loses its line ending.`
	read := func(c *call) (string, error) { return c.readValue("secret", c.text("file")) }
	options := append([]option{fileOption(), environmentOption("make it the own value of this `ENVIRONMENT`")}, editOptions()...)
	set := n.on("set", "Create a secret, or replace its value", "< password.txt\nsecret set db_password --env prod --now", storing(n, true, read), options...).or("update", "rotate")
	create := n.on("create", "Create a secret, unless it exists", "--file password.txt", storing(n, false, read), options...).or("add", "new")
	remove := n.remove("Its value cannot be read back first.").staged(environmentOption("delete only the own value of this `ENVIRONMENT`"))
	removeWhole := remove.run
	remove.run = func(c *call) error {
		if c.has("env") {
			return removeOwnValue(c, n)
		}
		return removeWhole(c)
	}
	return n.group("Manage secrets, which values name as {{ secrets.NAME }}", []string{"secrets"},
		n.list("", searchOption("the name")), set.explained(set.short+"."+long), n.show(), create.explained(create.short+"."+long), remove)
}

func removeOwnValue(c *call, n noun[protocol.Secret]) error {
	secret, path, err := n.get(c)
	if err := cmp.Or(err, c.checkFilters()); err != nil {
		return err
	}
	consequence := cmp.Or(when(secret.NoDefault, "The secret will have no value there."), "Its machines get the secret's default value.")
	return discard(c, client.Item(path+"/environments", c.text("env")), secret, "the secret "+secret.Name+ownTo(c), consequence)
}

// ownTo says which environment --env names, if it is given.
func ownTo(c *call) string { return when(c.has("env"), " for "+c.text("env")) }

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
	options := append([]option{fileOption()}, editOptions()...)
	set := n.on("set", "Create a variable, or replace its value", "example.com", storing(n, true, read), options...).or("update")
	create := n.on("create", "Create a variable, unless it exists", "example.com", storing(n, false, read), options...).or("add", "new")
	set.use, create.use = set.use+" [VALUE]", create.use+" [VALUE]"
	return n.group("Manage variables, which values name as {{ vars.NAME }}", []string{"vars", "variable", "variables"},
		n.list("", searchOption("the name")), set, n.show(), create, n.remove("Values that name it will no longer render.").staged())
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
		if err := c.checkFilters(); err != nil {
			return err
		}
		value, err := read(c)
		if err != nil {
			return err
		}
		body := protocol.SecretChange{ValueChange: protocol.ValueChange{Name: &name, Value: &value}, EnvironmentSlug: c.text("env")}
		done := func(what string) func(T) error {
			return printing(c, func(stored T) {
				c.tell("%s the %s %s%s.", what, n.kind, name, ownTo(c))
				if secret, _ := any(stored).(protocol.Secret); secret.Warning != "" {
					c.warn("%s", secret.Warning)
				}
			})
		}
		if replace {
			if err := submit(c, http.MethodPatch, client.Item(n.path, name), body, done("Changed")); client.Status(err) != http.StatusNotFound {
				return err
			}
		}
		return submit(c, http.MethodPost, n.path, body, done("Created"))
	}
}
