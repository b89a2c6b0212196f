package webhook_test

import (
	"net/netip"
	"testing"

	"kedge/internal/server/webhook"
)

func TestCheckAddress(t *testing.T) {
	for _, class := range []struct {
		byDefault, withFlag bool
		addresses           []string
	}{
		{true, true, []string{"203.0.113.7", "2001:db8::1", "::ffff:203.0.113.7", "64:ff9b::cb00:7107"}},
		{false, true, []string{
			"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1",
			"fd12::1", "100.64.0.1", "64:ff9b::a01:203", "2002:7f00:1::",
		}},
		{false, false, []string{
			"169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "fe80::1",
			"fe80::1%eth0", "fd00:ec2::254", "100.100.100.200", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1", "ff02::1",
		}},
	} {
		for _, text := range class.addresses {
			for allowPrivate, want := range map[bool]bool{false: class.byDefault, true: class.withFlag} {
				if err := webhook.CheckAddress(netip.MustParseAddr(text), allowPrivate); (err == nil) != want {
					t.Errorf("%s with allowPrivate=%t: got %v, want allowed=%t", text, allowPrivate, err, want)
				}
			}
		}
	}
}
