package operator

import (
	"testing"

	"kedge/internal/client"
)

// No request is made here: these addresses are only judged.
func TestATokenCrossesNoNetworkInTheClear(t *testing.T) {
	for server, refused := range map[string]bool{
		"kedge.example.com": false, "http://localhost:8080": false, "http://127.0.0.1:8080": false, "http://[::1]:8080": false,
		"http://kedge.example.com": true, "HTTP://192.0.2.1": true, "http://localhost.example.com": true,
	} {
		if _, err := loginFor(server, "", client.Login{}); (err != nil) != refused {
			t.Errorf("%s: %v", server, err)
		}
	}
}
