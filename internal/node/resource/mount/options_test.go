package mount

import (
	"strings"
	"testing"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// A container has no disks or network shares, so these are lines in the form of the kernel's table.
func TestOptionsOfDisksAndShares(t *testing.T) {
	const (
		nfs  = "nas:/e /m nfs4 rw,relatime,vers=4.2,rsize=1048576,wsize=1048576,namlen=255,hard,proto=tcp6,timeo=600,retrans=2,sec=sys,local_lock=none"
		cifs = "//nas/s /m cifs rw,relatime,vers=3.1.1,cache=strict,username=ann,uid=1000,forceuid,gid=0,file_mode=0640,dir_mode=0755,soft,nounix"
		ext4 = "/dev/sdb1 /m ext4 rw,nodev,relatime,errors=remount-ro,commit=30,data=writeback"
	)
	for _, c := range []struct{ mounted, declared, want string }{
		{nfs, "defaults,_netdev,nofail,x-systemd.automount", ""},
		{nfs, "vers=4,hard,proto=tcp,timeo=600,rsize=4194304,intr,bg", ""},
		{nfs, "nfsvers=4.1", "waits: vers=4.1"},
		{nfs, "vers=3,soft,timeo=30", "waits: soft,vers=3,timeo=30"},
		{nfs, "ro,nosuid", "remounts: mounted without ro,nosuid"},
		{strings.Replace(nfs, "hard", "softerr", 1), "hard", "waits: hard"},
		{cifs, "credentials=/etc/key,vers=default,uid=1000,file_mode=640,iocharset=utf8", ""},
		{cifs, "vers=3.11", ""},
		{strings.Replace(cifs, "3.1.1", "3.02", 1), "vers=3.0.2", ""},
		{cifs, "vers=2.1,uid=1001,dir_mode=0750,hard", "waits: hard,uid=1001,dir_mode=0750,vers=2.1"},
		{ext4, "nodev,errors=remount-ro,commit=30,acl,user_xattr", ""},
		{ext4, "data=journal,errors=panic", "waits: data=journal,errors=panic"},
		{ext4, "noatime,nodev", "remounts: mounted without noatime"},
	} {
		now := parseEntry(c.mounted)
		saved := now
		saved.options = c.declared
		var found resource.Difference
		(&provider{env: &resource.Env{Host: emptyHost(t)}}).lookAtOptions(t.Context(), now, saved, saved, &found)
		var got string
		if found.Apply != nil {
			got = "remounts: " + found.Reason
		} else if options, _, waits := strings.Cut(found.Unfixable, " is not in force"); waits {
			got = "waits: " + options
		}
		if got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.declared, now.fsType, got, c.want)
		}
	}
}

func emptyHost(t *testing.T) *host.Host {
	h, err := host.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}
