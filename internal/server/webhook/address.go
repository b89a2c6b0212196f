package webhook

import (
	"fmt"
	"net/netip"
	"slices"
)

var (
	// metadata are the addresses of cloud metadata services that are not link-local.
	metadata = prefixes("fd00:ec2::254/128", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32")
	// internal are the ranges that reach no public host and that netip does not call private.
	internal = prefixes("100.64.0.0/10", "198.18.0.0/15", "192.0.0.0/24", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48")

	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour   = netip.MustParsePrefix("2002::/16")
)

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

// CheckAddress decides whether a delivery may connect to an address. An account's token must not reach
// what only the server can: its cloud's metadata never, and its own networks only when allowPrivate is set.
func CheckAddress(address netip.Addr, allowPrivate bool) error {
	ip := destination(address)
	within := func(prefix netip.Prefix) bool { return prefix.Contains(ip) }
	switch {
	case ip.IsLinkLocalUnicast() || slices.ContainsFunc(metadata, within):
		return fmt.Errorf("%s is a link-local or metadata address, which webhooks may never use", address)
	case !ip.IsValid() || ip.IsUnspecified() || ip.IsMulticast() || within(thisNetwork):
		return fmt.Errorf("%s is not the address of one host", address)
	case !allowPrivate && (ip.IsLoopback() || ip.IsPrivate() || slices.ContainsFunc(internal, within)):
		return fmt.Errorf("%s is a loopback or private address, which needs a server started with --allow-private-webhooks", address)
	}
	return nil
}

// destination unwraps an IPv4 address that travels inside an IPv6 one.
func destination(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	bytes := address.As16()
	switch {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}
