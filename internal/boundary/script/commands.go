package script

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/manifest"
)

// run defines what a command sets, and reports whether it is one whose whole effect is known.
func (r *reader) run(c call) bool {
	if c.target != "" {
		if c.output != nil {
			r.write(c.target, c.appends, c.output, c.at)
			return true
		}
		r.Output(c.target, "it is the output of a command", c.at)
	}
	switch c.program {
	case "echo", "cat", "printf", "set", "sleep", "true", ":", "cd", "logger":
		return true
	case "apt-get", "apt", "dnf", "yum", "apk":
		return r.packages(c)
	case "systemctl":
		return r.systemctl(c)
	case "timedatectl":
		return r.single(c, setting.Timezone, "set-timezone")
	case "hostnamectl":
		return r.single(c, setting.Hostname, "set-hostname", "hostname")
	case "sysctl":
		return r.sysctl(c)
	case "useradd", "usermod":
		return r.user(c)
	case "groupadd":
		return r.group(c)
	case "tee", "mkdir", "rm":
		return r.files(c)
	case "chmod", "chown", "ln":
		return r.attributes(c)
	}
	return false
}

func (r *reader) write(file string, appends bool, content *text, at boundary.Position) {
	if appends {
		r.Append(file, content.body, at, content.lineAt)
	} else {
		r.Write(file, content.body, at, content.lineAt)
	}
}

func (r *reader) packages(c call) bool {
	_, operands, ok := c.options("-y -q -U --yes --assumeyes --quiet --no-install-recommends --no-cache --update --allow-downgrades --purge", "-o -t")
	if !ok || len(operands) == 0 {
		return false
	}
	switch verb, names := operands[0], operands[1:]; verb {
	case "install", "add":
		for _, name := range names {
			r.Install(name, c.at)
		}
	case "remove", "purge", "erase", "del":
		for _, name := range names {
			r.Package(name, boundary.Absent, c.at)
		}
		return !slices.ContainsFunc(names, isPattern)
	case "update":
		return c.program != "dnf" && c.program != "yum" // there it upgrades
	case "clean", "makecache":
	default:
		return false
	}
	return true
}

func (r *reader) systemctl(c call) bool {
	set, operands, ok := c.options("--now --no-block --quiet -q", "")
	if !ok || len(operands) == 0 {
		return false
	}
	var state, enabled string
	switch operands[0] {
	case "start", "restart":
		state = "running"
	case "stop":
		state = "stopped"
	case "enable":
		state, enabled = "running", "true"
	case "disable":
		state, enabled = "stopped", "false"
	default:
		return operands[0] == "daemon-reload" || operands[0] == "reload"
	}
	_, now := set["--now"]
	for _, unit := range operands[1:] {
		if enabled != "" {
			r.Service(unit, "enabled", enabled, c.at)
		}
		if enabled == "" || now {
			r.Service(unit, setting.State, state, c.at)
		}
	}
	return true
}

func (r *reader) single(c call, item string, verbs ...string) bool {
	ok := len(c.args) == 2 && slices.Contains(verbs, c.args[0])
	if ok {
		r.Set(item, c.args[1], c.at)
	}
	return ok
}

func (r *reader) sysctl(c call) bool {
	_, operands, ok := c.options("-w -q -p --write --system", "")
	for _, operand := range operands {
		if name, value, sets := strings.Cut(operand, "="); sets {
			r.Sysctl(name, value, c.at)
		}
	}
	return ok
}

func (r *reader) user(c call) bool {
	set, operands, ok := c.options("-m -M -r -U -N -a --create-home --no-create-home --system --user-group --append",
		"-s --shell -u --uid -d --home --home-dir -g --gid -G --groups -c --comment -p --password")
	if !ok || len(operands) != 1 {
		return false
	}
	name := operands[0]
	if c.program == "useradd" {
		r.User(name, setting.State, boundary.Present, c.at)
	}
	for _, option := range [][]string{
		{setting.Shell, "-s", "--shell"}, {setting.UID, "-u", "--uid"}, {setting.Home, "-d", "--home", "--home-dir"},
		{setting.PrimaryGroup, "-g", "--gid"}, {setting.Comment, "-c", "--comment"}, {setting.Password, "-p", "--password"},
	} {
		if value, given := first(set, option[1:]...); given {
			r.User(name, option[0], value, c.at)
		}
	}
	if list, given := first(set, "-G", "--groups"); given {
		groups := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		if _, appends := first(set, "-a", "--append"); appends {
			r.Join(name, groups, c.at)
		} else {
			r.User(name, setting.Groups, setting.Members(groups), c.at)
		}
	}
	return true
}

func (r *reader) group(c call) bool {
	set, operands, ok := c.options("-r -f --system --force", "-g --gid")
	if !ok || len(operands) != 1 {
		return false
	}
	r.Group(operands[0], setting.State, boundary.Present, c.at)
	if gid, given := first(set, "-g", "--gid"); given {
		r.Group(operands[0], setting.GID, gid, c.at)
	}
	return true
}

func (r *reader) files(c call) bool {
	set, files, ok := c.options("-a -p -f -v", "")
	if !ok || !exact(files) || c.program == "tee" && c.input == nil {
		return false
	}
	for _, file := range files {
		switch _, appends := set["-a"]; c.program {
		case "tee":
			r.write(file, appends, c.input, c.at)
		case "mkdir":
			r.Set(setting.Content(file), setting.Directory, c.at)
		case "rm":
			r.Set(setting.Content(file), boundary.Absent, c.at)
		}
	}
	return true
}

// attributes follows the commands of the form PROGRAM VALUE FILE...
func (r *reader) attributes(c call) bool {
	set, operands, ok := c.options("-s -f -n -v -R", "")
	if !ok || len(operands) < 2 || !exact(operands[1:]) {
		return false
	}
	_, symbolic := set["-s"]
	_, recursive := set["-R"]
	for _, file := range operands[1:] {
		switch value := operands[0]; c.program {
		case "ln":
			if !symbolic || len(operands) > 2 {
				return false
			}
			if strings.HasSuffix(file, "/") {
				file += path.Base(value)
			}
			r.Link(file, value, c.at)
		case "chown":
			owner, group, _ := strings.Cut(value, ":")
			r.Owner(file, owner, group, c.at)
		case "chmod":
			if bits, err := strconv.ParseUint(value, 8, 12); err == nil {
				r.Mode(file, manifest.Mode(bits).String(), c.at)
			} else {
				r.Doubtful("chmod changes whichever mode the file has", func() { r.Mode(file, "", c.at) })
			}
		}
	}
	return !recursive
}

// exact reports whether each path names one file, wherever the script runs.
func exact(files []string) bool {
	return !slices.ContainsFunc(files, func(file string) bool { return !path.IsAbs(file) || isPattern(file) })
}

func isPattern(word string) bool { return strings.ContainsAny(word, "*?[") }

func first(set map[string]string, spellings ...string) (string, bool) {
	for _, spelling := range spellings {
		if value, given := set[spelling]; given {
			return value, true
		}
	}
	return "", false
}
