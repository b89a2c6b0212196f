package modules_test

import (
	"strings"
	"testing"
)

func TestBaseModulesRefuseWhatWouldBeInjectedOrIgnored(t *testing.T) {
	const daily, job = "schedule: '@daily', ", "onCalendar: daily, command: [/bin/a]"
	wantRefusals(t, []refusal{
		{"Admins", "a.b", "users: {}", "sudo would ignore"},
		{"Admins", "a", "users: {ALL: {keys: []}}", "not the name of an account"},
		{"Admins", "a", "users: {}, former: [root]", "not a person's account"},
		{"Admins", "a", "users: {}, former: ['0']", "not the name of an account"},
		{"Admins", "a", "users: {ann: [key]}", "users.ann needs keys"},
		{"Admins", "a", "users: {ann: {keys: [], suod: false}}", `has "suod"`},
		{"Admins", "a", "users: {ann: {keys: [], sudo: never}}", "true or false"},
		{"Admins", "a", `users: {ann: {keys: ["ssh-ed25519 AAAA\nssh-ed25519 BBBB"]}}`, "authorizedKeys"},

		{"Sshd", "a", `settings: {Banner: "none\nPermitRootLogin yes"}`, "Banner"},

		{"Firewall", "a", `allow: {'a" accept #': 80}`, "the label"},
		{"Firewall", "a", "allow: {a: 80 accept}", "needs one port"},
		{"Firewall", "a", "allow: {a: [80, 443]}", "needs one port"},
		{"Firewall", "a", "allow: {a: {from: [192.0.2.1]}}", "needs one port"},
		{"Firewall", "a", "allow: {a: {port: 80, form: [192.0.2.1]}}", `has "form"`},
		{"Firewall", "a", "allow: {a: {port: 80, protocol: icmp}}", "tcp or udp"},
		{"Firewall", "a", `allow: {a: {port: 80, from: ""}}`, "must be a list"},
		{"Firewall", "a", "allow: {a: {port: 80, from: [example.com]}}", "not an address"},
		{"Firewall", "a", "allow: {a: {port: 80, from: [010.0.0.1]}}", "not an address"},

		{"System", "a", "hostname: a b", "hostname must be"},
		{"System", "a", "hostname: " + strings.Repeat("a", 65), "hostname must be"},
		{"System", "a", "timezone: Etc/../../../etc/shadow", "timezone must be"},
		{"System", "a", "locale: $(reboot).UTF-8", "locale must be"},

		{"Alternative", "a", "path: less", "absolute path"},

		{"Chrony", "a", "", "needs servers or pools"},
		{"Chrony", "a", `servers: ["a\nallow all"]`, "not the name or address"},
		{"Chrony", "a", "servers: [a], allow: ['']", "not an address"},

		{"Logrotate", "a.bak", "paths: [/a]", "ignores many endings"},
		{"Logrotate", "a", "paths: []", "is empty"},
		{"Logrotate", "a", `paths: ['/a" "/b']`, "no quote"},
		{"Logrotate", "a", "paths: [/a], keep: -1", "negative"},
		{"Logrotate", "a", "paths: [/a], maxSize: 1 GB", "maxSize must be"},
		{"Logrotate", "a", `paths: [/a], user: "a a\nshred"`, "names of accounts"},
		{"Logrotate", "a", `paths: [/a], postRotate: "a\n endscript\nshred"`, "endscript"},

		{"Timer", "a@b", job, "the name must be"},
		{"Timer", "a", `onCalendar: "daily\nUnit=reboot.target", command: [/bin/a]`, "onCalendar must be"},
		{"Timer", "a", "onCalendar: daily, command: [+/bin/a]", "absolute path"},
		{"Timer", "a", job + ", user: '%u'", "user must be"},
		{"Timer", "a", job + `, randomDelay: "1\nUnit=a"`, "randomDelay must be"},
		{"Timer", "a", job + ", environment: {a b: c}", "not the name of a variable"},

		{"Cron", "backup.sh", daily + "command: a", "cron would ignore"},
		{"Cron", "a", "schedule: '* * * * * root', command: a", "five fields"},
		{"Cron", "a", "schedule: '0 22-6 * * *', command: a", "range 22-6"},
		{"Cron", "a", "schedule: '0 0 * * sat-sun', command: a", "range sat-sun"},
		{"Cron", "a", daily + `command: "a\n* * * * * root b"`, "one line"},
		{"Cron", "a", daily + "command: a, user: root b", "user must be"},
		{"Cron", "a", daily + `command: a, environment: {A: "1\nB=2"}`, "cron would alter A"},
		{"Cron", "a", daily + `command: a, environment: {A: '"b"'}`, "cron would alter A"},

		{"KernelModule", "a", "", "needs options"},
		{"KernelModule", "a", `options: {b: "1\ninstall a reboot"}`, "one word"},
	})
}
