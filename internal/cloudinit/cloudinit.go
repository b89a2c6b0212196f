// Package cloudinit writes what a new machine must run to join the fleet. The token is never an argument,
// since every user of a machine can read those.
package cloudinit

import (
	"fmt"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
)

const tokenFile = "/run/kedge-enroll-token"

// Command returns the shell lines that enrol a machine, for someone to paste into it.
func Command(token protocol.EnrollmentToken) string {
	return fmt.Sprintf("sudo %s <<'EOF'\n%s\nEOF\n", enroll(token, "/dev/stdin"), token.Token)
}

// Snippet returns cloud-init user data that enrols a machine and starts its agent, under systemd or OpenRC.
// The machine's image must have Kedge's package.
func Snippet(token protocol.EnrollmentToken) string {
	return fmt.Sprintf(`#cloud-config
write_files:
  - path: %[1]s
    permissions: "0600"
    content: %[2]q
runcmd:
  - |
    %[3]s
    enrolled=$?
    rm -f %[1]s
    [ $enrolled = 0 ] || exit $enrolled
    if command -v systemctl >/dev/null; then
      systemctl enable --now kedge-agent
    else
      rc-update add kedge-agent default && rc-service kedge-agent start
    fi
`, tokenFile, token.Token, enroll(token, tokenFile))
}

func enroll(token protocol.EnrollmentToken, file string) string {
	command := "kedge enroll --server " + phrase.ShellWord(token.ServerURL)
	if token.Hostname != "" {
		command += " --hostname " + phrase.ShellWord(token.Hostname)
	}
	return command + " --token-file " + file
}
