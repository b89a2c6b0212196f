//go:build system

package conformance_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing/fstest"

	"kedge/internal/testbed"
)

// role is an application whose resources refer to each other, and name no order. In its texts APP is its name.
type role struct {
	drawing
	name string
	// judges are shell commands that succeed on a machine that has the role, and retired on one that it has left.
	judges, retired []string
	// retirement takes the role off a machine.
	retirement []document
	// broken is the resource that must fail, if any, and cause a word of its reason.
	broken, cause string
	// program is the path that its unit runs.
	program string
}

// roleProgram shows, as the service's user, that it could read its configuration and write its data.
const roleProgram = "#!/bin/sh -e\ncd /srv/APP/state\ncat /etc/APP/conf >seen\nexec sleep infinity\n"

const roleUnit = "[Service]\nUser=APP\nExecStart=PROGRAM\n[Install]\nWantedBy=multi-user.target\n"

func (r *role) fill(text string) string {
	return strings.NewReplacer("APP", r.name, "PROGRAM", r.program).Replace(text)
}

func (r *role) document(ref, desired string, more ...string) document {
	return declare(r.fill(ref), r.fill(desired), r.fill(strings.Join(more, "\n")))
}

func (r *role) add(ref, desired string, more ...string) {
	r.documents = append(r.documents, r.document(ref, desired, more...))
}

func (r *role) retire(ref, desired, judge string) {
	r.retirement, r.retired = append(r.retirement, r.document(ref, desired)), append(r.retired, r.fill(judge))
}

func (r *role) judge(script string) { r.judges = append(r.judges, r.fill(script)) }

// orBreak gives the bad text now and then, and at most once in a role.
func (r *role) orBreak(good, bad, ref, cause string) string {
	if r.broken != "" || r.IntN(16) != 0 {
		return good
	}
	r.broken, r.cause = r.fill(ref), cause
	return bad
}

// drawRole also gives the machine the packages and the download that the role may name.
func drawRole(n *node, random *rand.Rand, name string, uid int, keys string) *role {
	r := &role{drawing: drawing{Rand: random}, name: name}
	n.AddDebs(
		testbed.Package{Name: r.fill("APP-account"), PostInstall: r.fill("useradd --system --user-group APP")},
		testbed.Package{Name: r.fill("APP-group"), PostInstall: r.fill("groupadd --system APP-peers")},
		testbed.Package{Name: r.fill("APP-program"), Files: map[string]string{r.fill("/usr/bin/APP"): r.fill(roleProgram)}})
	r.account(uid)
	r.storage()
	r.installation(n)
	r.service()
	r.operator(keys)
	return r
}

func (r *role) account(uid int) {
	member := ""
	switch r.IntN(3) {
	case 0:
		r.add("Package[APP-group]", "")
		member = "memberOf: [APP-peers], "
	case 1:
		r.add("Group[APP-peers]", r.someOf(fmt.Sprint("gid: ", uid+1)))
		member = "memberOf: [APP-peers], "
	}
	if member == "" && r.IntN(2) == 0 {
		r.add("Package[APP-account]", "")
		return
	}
	if member != "" {
		r.judge("id -Gn APP | grep -qw APP-peers")
	}
	if r.IntN(2) == 0 {
		member += fmt.Sprint("uid: ", uid, ", ")
		r.judge(fmt.Sprintf(`same "$(id -u APP)" %d`, uid))
	}
	r.add("User[APP]", member+r.someOf("system: true")+r.orBreak("", "primaryGroup: mistyped", "User[APP]", "mistyped"))
	r.retire("User[APP]", "state: absent", "not getent passwd APP")
}

func (r *role) storage() {
	r.add("Directory[APP-state]", "path: /srv/APP/state, mode: '0750', owner: "+r.orBreak("APP", "mistyped", "Directory[APP-state]", "mistyped"))
	switch r.IntN(3) {
	case 0:
		return
	case 1:
		r.add("Mount[APP]", "path: /srv/APP, device: tmpfs, options: [size=4m, mode=755], fstype: "+r.orBreak("tmpfs", "mistyped", "Mount[APP]", "mistyped"))
		r.judge(`same "$(findmnt -no FSTYPE -T /srv/APP/state/seen)" tmpfs`)
	case 2:
		r.add("Directory[APP-volume]", "path: /volumes/APP")
		r.add("Mount[APP]", "path: /srv/APP, device: /volumes/APP, fstype: none, options: [bind]")
		r.judge("test -s /volumes/APP/state/seen")
	}
	r.judge("findmnt --fstab /srv/APP")
	r.retire("Mount[APP]", "path: /srv/APP, state: absent", "not findmnt /srv/APP; not findmnt --fstab /srv/APP")
}

func (r *role) installation(n *node) {
	switch r.IntN(3) {
	case 0:
		r.program = r.fill("/usr/bin/APP")
		r.add("Package[APP-program]", r.orBreak("", "version: 9.9-9", "Package[APP-program]", "9.9-9"))
		r.judge("dpkg --verify APP-program")
		r.retire("Package[APP-program]", "state: absent", "not test -e PROGRAM")
	case 1:
		r.program = r.fill(r.oneOf("/usr/local/bin/APP", "/srv/APP/bin/run"))
		r.add("File[APP-program]", fmt.Sprintf("path: PROGRAM, mode: '0750', group: APP, content: %q", roleProgram))
		r.judge("not runuser -u nobody -- test -x PROGRAM")
	case 2:
		var packed bytes.Buffer
		writer := tar.NewWriter(&packed)
		if writer.AddFS(fstest.MapFS{"run": {Data: []byte(r.fill(roleProgram)), Mode: 0o755}}) != nil || writer.Close() != nil {
			n.t.Fatal("cannot write a tarball to memory")
		}
		n.Write(r.fill("/opt/APP.tar"), packed.String())
		place, sum := r.oneOf("/opt/APP", "/srv/APP"), fmt.Sprintf("%x", sha256.Sum256(packed.Bytes()))
		r.program = r.fill(place + "/current/run")
		r.add("Archive[APP]", fmt.Sprintf("path: %s/1.0, url: 'file:///opt/APP.tar', owner: APP, sha256: '%s'",
			place, r.orBreak(sum, strings.Repeat("0", len(sum)), "Archive[APP]", "sha256")))
		r.add("Symlink[APP]", "path: "+place+"/current, target: '1.0'")
		r.judge(`same "$(stat -Lc %U PROGRAM)" APP`)
	}
}

func (r *role) service() {
	const unit = "path: /etc/systemd/system/APP.service, "
	r.add("File[APP-conf]", `path: /etc/APP/conf, group: APP, mode: '0640', content: "{{ values.setting }}"`)
	text, validate := r.orBreak(roleUnit, strings.Replace(roleUnit, "User=", "Usr=", 1), "File[APP-unit]", "Usr"), "validate: systemd-unit, "
	if text == roleUnit {
		validate = r.someOf("validate: systemd-unit")
	}
	r.add("File[APP-unit]", fmt.Sprintf("%s%scontent: %q", unit, validate, text))
	r.add("Service[APP]", "state: running, enabled: true", "restartOn: ['File[APP-conf]', 'File[APP-unit]']")
	r.judge(`systemctl is-enabled APP; same "$(ps -o user= -p "$(systemctl show -P MainPID APP)")" APP`)
	r.judge(`same "$(cat /srv/APP/state/seen)" "$setting"; not runuser -u nobody -- cat /etc/APP/conf`)
	r.retire("File[APP-unit]", unit+"state: absent", `same "$(find /etc/systemd -name APP.service)" ''`)
	r.retire("Service[APP]", "state: stopped, enabled: false", "not systemctl is-active APP")
}

// operator logs in, and may read the role's configuration.
func (r *role) operator(keys string) {
	if r.IntN(2) == 0 {
		return
	}
	r.add("User[APP-op]", keys+", memberOf: [APP], "+r.someOf("home: "+r.oneOf("/srv/APP/home", "/var/home/APP")))
	r.add("File[APP-profile]", "path: /etc/APP/profile, owner: APP-op, mode: '0600', content: hello")
	r.judge(`same "$(login APP-op cat /etc/APP/conf /etc/APP/profile)" "${setting}hello"`)
	r.retire("User[APP-op]", "state: absent", "not login APP-op true")
}
