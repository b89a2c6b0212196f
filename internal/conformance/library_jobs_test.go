//go:build system

package conformance_test

import (
	"encoding/json"
	"testing"
)

// jobText is text that a crontab, a unit or a shell could take for something else.
const jobText = `50% of $HOME ${X} %h "a" \n \% \\ ; é #`

// flow writes text as a YAML string.
func flow(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// recorder installs a job that writes its user, its variable and its argument to /tmp/jobs/ran in one step.
func recorder(n *node) {
	n.Write("/usr/local/bin/record", "#!/bin/sh\nprintf '%s|' \"$(id -un)\" \"$WORD\" \"$1\" >/tmp/jobs/$$; mv /tmp/jobs/$$ /tmp/jobs/ran\n")
	n.sh(`install -d -m 777 /tmp/jobs`)
}

func TestLibraryJobs(t *testing.T) {
	conformModules(t, cronCase(), timerCase(), logrotateCase())
}

func cronCase() moduleCase {
	job := func(params string) []document { return []document{use("Cron[job]", params)} }
	return moduleCase{
		name: "cron", prepare: recorder, secrets: map[string]string{"word": "hunter2 'x' $y"},
		// To wait for no minute's end, the jobs are for a boot, and cron is made to believe in one.
		functions: eventuallyFunction + `ran() { systemctl is-active cron; grep record /etc/cron.d/job
			rm -f /tmp/jobs/ran /run/crond.reboot; systemctl reset-failed cron; systemctl restart cron
			eventually test -e /tmp/jobs/ran; same "$(cat /tmp/jobs/ran)" "$1"; }`,
		present:      job(`schedule: "@reboot", command: ` + flow(`/usr/local/bin/record '`+jobText+`'`) + `, environment: {MAILTO: "", WORD: ` + flow(jobText) + `}`),
		holds:        `ran 'root|` + jobText + `|` + jobText + `|'`,
		drifts:       map[string]string{"stopped": `systemctl stop cron`, "edited": `sed -i 's/ root / games /' /etc/cron.d/job`},
		changed:      job(`schedule: "@reboot", command: /usr/local/bin/record two, user: daemon, environment: {WORD: "{{ secrets.word }}"}`),
		holdsChanged: `ran "daemon|hunter2 'x' \$y|two|"; not runuser -u nobody cat /etc/cron.d/job`,
		more: func(n *node) {
			n.apply(job(`schedule: "61 * * * *", command: x`)...).has("Cron[job]/File[table]", "update failed")
			n.apply(job(`schedule: "@daily", command: x, user: nosuch`)...).has("Cron[job]/File[table]", "update failed")
			n.apply(job(`schedule: "*/5 8-18/2,22 1 jan 1-5", command: "true"`)...).succeeded()
		},
		gone: `not test -e /etc/cron.d/job; not pgrep -x cron`,
	}
}

func timerCase() moduleCase {
	job := func(params string) []document { return []document{use("Timer[record]", params)} }
	const often = `onCalendar: "*:*:*", `
	return moduleCase{
		name: "timer", prepare: recorder,
		// A job that ran all the time would look like a change by Kedge, so the test lets it run once.
		functions: eventuallyFunction + `ran() { systemctl is-active job-record.timer
			rm -f /tmp/jobs/ran; systemctl reset-failed job-record.service; systemctl start job-record.service; same "$(cat /tmp/jobs/ran)" "$1"; }
			next() { same "$(systemctl show -P NextElapseUSecRealtime job-record.timer | cut -d' ' -f2,3)" "$1"; }`,
		present: job(`onCalendar: "2099-01-01", command: [/usr/local/bin/record, ` + flow(jobText) + `], environment: {WORD: ` + flow(jobText+"\nB=c") + `}`),
		holds:   `ran 'root|` + jobText + "\nB=c|" + jobText + `|'; next '2099-01-01 00:00:00'`,
		drifts: map[string]string{
			"stopped": `systemctl disable --now job-record.timer`,
			"edited":  `sed -i s/=root/=games/ /etc/systemd/system/job-record.service; systemctl daemon-reload`,
		},
		changed:      job(`onCalendar: "2098-02-03 04:05", command: [/usr/local/bin/record, two], user: daemon`),
		holdsChanged: `ran 'daemon||two|'; next '2098-02-03 04:05:00'`,
		more: func(n *node) {
			n.apply(job(`onCalendar: sometimes, command: [/bin/true]`)...).has("Timer[record]/File[timer]", "update failed", "sometimes")
			n.apply(job(often+`command: [/bin/nosuch]`)...).has("Timer[record]/File[service]", "update failed", "nosuch")
			n.apply(job(often+`command: [/bin/true], user: nosuch`)...).has("Timer[record]/File[environment]", "update failed", "nosuch")
			n.apply(job(often + `command: [/usr/local/bin/record, by the clock]`)...).succeeded()
			n.Await(`grep 'by the clock' /tmp/jobs/ran`)
			n.apply(job(`onCalendar: "2099-01-01", command: [/bin/true]`)...).succeeded()
			n.Await(`! systemctl is-active job-record.service && [ -z "$(systemctl list-jobs --no-legend job-record.service)" ]`)
		},
		gone: `not systemctl is-active job-record.timer; not systemctl cat job-record.service`,
	}
}

func logrotateCase() moduleCase {
	logs := func(params string) []document { return []document{use("Logrotate[app]", params)} }
	const paths = `paths: ["/var/log/my app/*.log"], `
	return moduleCase{
		name: "logrotate",
		// The real timer might fire while the test compares the machine.
		setup: `install -d -o daemon -g daemon -m 775 '/var/log/my app'
			mkdir /etc/systemd/system/logrotate.timer.d; printf '[Timer]\nOnCalendar=\nOnCalendar=2099-01-01\n' >/etc/systemd/system/logrotate.timer.d/never.conf`,
		functions: `rotated() { cd '/var/log/my app'; rm -f * /tmp/state /tmp/told; install -o daemon -g daemon /dev/null a.log
			for i in 1 2 3 4; do echo $i >>a.log; logrotate --force --state /tmp/state /etc/logrotate.conf; done; same "$(echo *)" "$1"; }`,
		present: logs(paths + `user: daemon, keep: 3, postRotate: "echo '}' $(id -un) >>/tmp/told"`),
		holds:   `systemctl is-active logrotate.timer; rotated 'a.log a.log.1 a.log.2.gz a.log.3.gz'; same "$(grep -c '} root' /tmp/told)" 4`,
		drifts:  map[string]string{"stopped": `systemctl stop logrotate.timer`, "ignored": `chmod 666 /etc/logrotate.d/app`},
		changed: logs(paths + `user: daemon, keep: 2, compress: false, copyTruncate: true, frequency: daily, maxSize: 1k`),
		holdsChanged: `rotated 'a.log a.log.1 a.log.2'; inode=$(stat -c %i a.log)
			seq 1000 >>a.log; logrotate --state /tmp/state /etc/logrotate.conf; same "$(stat -c '%i %s' a.log)" "$inode 0"`,
		more: func(n *node) {
			const config = "Logrotate[app]/File[config]"
			n.apply(logs(`paths: [/var/log/dpkg.log]`)...).has(config, "update failed", "duplicate log entry")
			n.apply(logs(paths+`user: nosuch`)...).has(config, "update failed", "nosuch")
			n.apply(logs(paths + `keep: 1`)...).succeeded()
		},
		gone: `not test -e /etc/logrotate.d/app; not systemctl is-active logrotate.timer`,
	}
}
