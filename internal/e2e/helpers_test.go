//go:build system

package e2e_test

import (
	"io"
	"net"
	"os"
	"regexp"
	"testing"
)

// shellBlocks returns the shell examples of a page of the manual.
func shellBlocks(t *testing.T, page string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

// forward joins each connection to one that dial opens, until the listener closes. It is the only way
// out of a container.
func forward(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		outside, err := dial()
		if err != nil {
			inside.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{inside, outside}, {outside, inside}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1]) // it ends when either side closes
				ends[0].Close()
			}()
		}
	}
}
