package mount

import (
	"path"
	"testing"

	"pgregory.net/rapid"

	"kedge/internal/node/host"
)

// A container has no disks or network shares to mount, so the comparison is tested on a made-up /dev.
func TestWhatCountsAsAnotherFileSystem(t *testing.T) {
	h, err := host.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	for _, device := range []string{"sda1", "sdb1", "dm-0"} {
		if err := h.WriteFile("/dev/"+device, nil, host.Attrs{}); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"disk/by-uuid/a1": "sda1", "disk/by-label/b": "sdb1", "mapper/vg-lv": "dm-0", "vg/lv": "dm-0"} {
		if err := h.Symlink("/dev/"+link, "/dev/"+target, host.Attrs{}); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		mounted, declared string
		other             bool
	}{
		{"/dev/sda1 /m ext4", "UUID=a1 /m ext4", false},
		{"/dev/sda1 /m ext4", `LABEL="b" /m ext4`, true},
		{"/dev/sda1 /m ext4", "UUID=without-udev /m ext4", false},
		{"/dev/sda1 /m ext4", "/dev/sdb1 /m ext4", true},
		{"/dev/sda1 /m ext4", "/dev/gone /m ext4", true},
		{"/dev/sda1 /m ext4", "tmpfs /m tmpfs", true},
		{"/dev/root /m ext4", "/dev/sda1 /m ext4", false},
		{"/dev/mapper/vg-lv /m xfs", "/dev/vg/lv /m auto", false},
		{"/dev/loop0 /m ext4", "/srv/disk.img /m ext4", false},
		{"tmpfs /m tmpfs", "/dev/sda1 /m auto", true},
		{"shm /m tmpfs", "tmpfs /m tmpfs", false},
		{"nas:/export /m nfs4", "nas:/export/ /m nfs", false},
		{"nas:/export /m nfs4", "nas:/other /m nfs", true},
		{"systemd-1 /m autofs", "nas:/export /m nfs", false},
		{"127.0.0.1:/ /m nfs4", "fs-1:/ /m efs", false},
		{"127.0.0.1:/ /m nfs4", "tmpfs /m tmpfs", true},
		{"10.0.0.1:6789:/ /m ceph", "mon1:/ /m ceph", false},
		{"/dev/sda1 /m ext4", "fs-1:/ /m efs", true},
		{"//nas/share /m cifs", `\134\134nas\134share /m smb3`, false},
		{"//nas/share /m cifs", "//nas/other /m cifs", true},
	} {
		if got := isOther(h, parseEntry(c.mounted), parseEntry(c.declared)); got != c.other {
			t.Errorf("%s mounted, %s declared: got %v", c.mounted, c.declared, got)
		}
	}
}

func TestAnyTextSurvivesFstab(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("a04#\\ \t\r\n\u00a0\u0085é")), 1, 8, -1)
	for seed := range 500 {
		field := text.Example(seed)
		want := entry{field, path.Clean("/" + field), "auto", field, "0", "2"}
		if got := parseEntry(want.String()); got != want {
			t.Fatalf("%q reads back as %#v", want.String(), got)
		}
	}
}
