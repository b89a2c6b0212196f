package host

import (
	"os/exec"
	"path"
	"strings"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Can reports whether Run would find a command's program, and could run it where the command says.
func (h *Host) Can(command Command) bool {
	_, found := h.locate(command)
	return found
}

// Has is Can for a program in the root.
func (h *Host) Has(program string) bool { return h.Can(Command{Args: []string{program}}) }

func (h *Host) locate(command Command) (program string, found bool) {
	search := searchPath
	for _, setting := range command.Env {
		if value, ok := strings.CutPrefix(setting, "PATH="); ok {
			search = value
		}
	}
	if name := command.Args[0]; path.IsAbs(name) {
		search = "/"
	} else if strings.Contains(name, "/") {
		search = command.Dir
	}
	for dir := range strings.SplitSeq(search, ":") {
		if program = path.Join("/", dir, command.Args[0]); h.runnable(program, command.Outside) {
			return program, true
		}
	}
	return "", false
}

func (h *Host) runnable(program string, outside bool) bool {
	if outside || h.Live() {
		_, err := exec.LookPath(program)
		return err == nil
	}
	info, _ := h.Stat(program)
	return h.Privileged() && info.IsFile() && info.Mode&0o111 != 0
}
