// Package webhook sends signed notices to addresses that users choose.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

// Timeout bounds one delivery.
const Timeout = 10 * time.Second

// Sender delivers notices.
type Sender struct{ client *http.Client }

// NewSender returns a Sender that checks each address as it connects, after any name has been resolved.
// It uses no proxy and follows no redirect, since either would connect somewhere else.
func NewSender(allowPrivate bool) *Sender {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return CheckAddress(target.Addr(), allowPrivate)
	}}
	return &Sender{client: &http.Client{
		Timeout:       Timeout,
		Transport:     &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Send posts a JSON body once. The id is the same for every try of one notice. Errors never hold the
// address's path, which is often a credential.
func (s *Sender) Send(ctx context.Context, address, secret, id string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the address is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Kedge-Delivery", id)
	if secret != "" {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(body)
		request.Header.Set("X-Kedge-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	response, err := s.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // a *url.Error, which quotes the address
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// Origin checks an address and returns the part of it that is safe to show.
func Origin(address string) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", errors.New("it must be an http:// or https:// address")
	}
	return parsed.Scheme + "://" + parsed.Host, nil
}
