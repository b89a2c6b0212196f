package host

import (
	"encoding/binary"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// route is what matters of an IPv4 default route.
type route struct {
	source, gateway net.IP
	link            int
	metric          uint32
}

// primaryAddress is the IPv4 address from which the default route sends, or else the first of an
// interface that is connected.
func primaryAddress() string {
	uplink := defaultRoute()
	if uplink.source != nil {
		return uplink.source.String()
	}
	links, _ := net.Interfaces()
	best, bestRank := "", 0
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			network, ok := address.(*net.IPNet)
			if !ok || network.IP.To4() == nil || !network.IP.IsGlobalUnicast() {
				continue
			}
			rank := 1
			switch {
			case link.Index == uplink.link && network.Contains(uplink.gateway):
				rank = 4
			case link.Index == uplink.link:
				rank = 3
			case link.Flags&net.FlagRunning != 0:
				rank = 2
			}
			if rank > bestRank {
				best, bestRank = network.IP.String(), rank
			}
		}
		if link.Index == uplink.link && bestRank >= 3 {
			break
		}
	}
	return best
}

// defaultRoute is the one of the main table with the lowest metric. It is zero if there is none.
func defaultRoute() (best route) {
	dump, _ := syscall.NetlinkRIB(unix.RTM_GETROUTE, unix.AF_INET)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	found := false
	for _, message := range messages {
		var header unix.RtMsg
		_, err := binary.Decode(message.Data, binary.NativeEndian, &header)
		if err != nil || message.Header.Type != unix.RTM_NEWROUTE || header.Dst_len != 0 || header.Table != unix.RT_TABLE_MAIN || header.Type != unix.RTN_UNICAST {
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
