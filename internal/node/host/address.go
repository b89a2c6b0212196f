package host

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// route is what matters of a default route.
type route struct {
	source, gateway net.IP
	link            int
	metric          uint32
}

// address is one of an interface.
type address struct {
	net.IPNet
	link int
}

// primaryAddress is the address of a family from which the default route sends, or else the first of an
// interface that is connected.
func primaryAddress(family int) string {
	uplink := defaultRoute(family)
	if uplink.source != nil {
		return uplink.source.String()
	}
	links, _ := net.Interfaces()
	flags := map[int]net.Flags{}
	for _, link := range links {
		flags[link.Index] = link.Flags
	}
	best, bestRank := "", 0
	for _, a := range addresses(family) {
		if flags[a.link]&net.FlagUp == 0 || !a.IP.IsGlobalUnicast() {
			continue
		}
		rank := 2
		switch {
		case a.link == uplink.link && a.Contains(uplink.gateway):
			rank = 7
		case a.link == uplink.link:
			rank = 6
		case flags[a.link]&net.FlagRunning != 0:
			rank = 4
		}
		// The kernel sends to the Internet from a unique local address only if it has no other.
		if family == unix.AF_INET6 && !a.IP.IsPrivate() {
			rank += 2
		}
		if rank > bestRank {
			best, bestRank = a.IP.String(), rank
		}
	}
	return best
}

// addresses leaves out those of IPv6 that come and go, or that mean nothing without their interface.
func addresses(family int) (all []address) {
	const fleeting = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	dump, _ := syscall.NetlinkRIB(unix.RTM_GETADDR, family)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	for _, message := range messages {
		var header unix.IfAddrmsg
		_, err := binary.Decode(message.Data, binary.NativeEndian, &header)
		if err != nil || message.Header.Type != unix.RTM_NEWADDR || int(header.Family) != family ||
			family == unix.AF_INET6 && (header.Flags&fleeting != 0 || header.Scope == unix.RT_SCOPE_LINK) {
			continue
		}
		var ip net.IP
		attributes, _ := syscall.ParseNetlinkRouteAttr(&message)
		for _, a := range attributes {
			// On a point-to-point link, IFA_ADDRESS is the other end's.
			if a.Attr.Type == unix.IFA_LOCAL || a.Attr.Type == unix.IFA_ADDRESS && ip == nil {
				ip = a.Value
			}
		}
		all = append(all, address{net.IPNet{IP: ip, Mask: net.CIDRMask(int(header.Prefixlen), 8*len(ip))}, int(header.Index)})
	}
	// The kernel lists the newest of IPv6 first, which may be another after a reboot.
	if family == unix.AF_INET6 {
		slices.SortFunc(all, func(a, b address) int { return cmp.Or(a.link-b.link, bytes.Compare(a.IP, b.IP)) })
	}
	return all
}

// interfaces describes each network interface, by its name.
func interfaces() map[string]any {
	links, _ := net.Interfaces()
	byIndex, byName := map[int]map[string]any{}, map[string]any{}
	for _, link := range links {
		byIndex[link.Index] = map[string]any{
			"mac": link.HardwareAddr.String(), "mtu": link.MTU, "up": link.Flags&net.FlagUp != 0, "ipv4": []any{}, "ipv6": []any{}, "networks": []any{},
		}
		byName[link.Name] = byIndex[link.Index]
	}
	add := func(link map[string]any, key, text string) {
		if list, _ := link[key].([]any); link != nil && !slices.Contains(list, any(text)) {
			link[key] = append(list, text)
		}
	}
	for _, a := range append(addresses(unix.AF_INET), addresses(unix.AF_INET6)...) {
		key := "ipv6"
		if len(a.IP) == net.IPv4len {
			key = "ipv4"
		}
		add(byIndex[a.link], key, a.IP.String())
		add(byIndex[a.link], "networks", (&net.IPNet{IP: a.IP.Mask(a.Mask), Mask: a.Mask}).String())
	}
	return byName
}

// defaultRoute is the one of the main table with the lowest metric. It is zero if there is none.
func defaultRoute(family int) (best route) {
	dump, _ := syscall.NetlinkRIB(unix.RTM_GETROUTE, family)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	found := false
	for _, message := range messages {
		var header unix.RtMsg
		_, err := binary.Decode(message.Data, binary.NativeEndian, &header)
		if err != nil || message.Header.Type != unix.RTM_NEWROUTE || int(header.Family) != family || header.Dst_len != 0 || header.Table != unix.RT_TABLE_MAIN || header.Type != unix.RTN_UNICAST {
			continue
		}
		if next := parseRoute(&message); !found || next.metric < best.metric {
			best, found = next, true
		}
	}
	return best
}

func parseRoute(message *syscall.NetlinkMessage) (r route) {
	attributes, _ := syscall.ParseNetlinkRouteAttr(message)
	for _, a := range attributes {
		switch a.Attr.Type {
		case unix.RTA_PREFSRC:
			r.source = a.Value
		case unix.RTA_GATEWAY:
			r.gateway = a.Value
		case unix.RTA_OIF:
			r.link = int(binary.NativeEndian.Uint32(a.Value))
		case unix.RTA_PRIORITY:
			r.metric = binary.NativeEndian.Uint32(a.Value)
		case unix.RTA_MULTIPATH:
			var first unix.RtNexthop
			_, _ = binary.Decode(a.Value, binary.NativeEndian, &first) // the kernel sends whole hops
			r.link = int(first.Ifindex)
		}
	}
	return r
}
