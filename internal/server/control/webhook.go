package control

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/server/state"
	"kedge/internal/server/store"
	"kedge/internal/server/webhook"
)

const (
	maxWebhooks = 20
	// The waits between tries double from a second to this, so a receiver has about a day to come back.
	maxDeliveryWait     = 5 * time.Minute
	maxDeliveryAttempts = 300
)

// usualNotices are sent to a webhook that names no events.
var usualNotices = []string{
	"build.succeeded", "build.failed", string(rollout.EventPromoted), string(rollout.EventRingHalted),
	string(rollout.EventHalted), string(rollout.EventAwaitingApproval), string(rollout.EventCompleted),
	string(rollout.EventChangeHalted), string(rollout.EventChangeAwaitingApproval),
}

// notices are all the events that a webhook may name.
var notices = append([]string{
	string(rollout.EventStarted), string(rollout.EventApproved), string(rollout.EventAwaitingWindow),
	string(rollout.EventSoaking), string(rollout.EventTolerated), string(rollout.EventCancelled),
	string(rollout.EventSuperseded), string(rollout.EventStalled), string(rollout.EventRetired),
	string(rollout.EventChangeStarted), string(rollout.EventChangeApproved), string(rollout.EventChangeAwaitingWindow),
	string(rollout.EventChangeSoaking), string(rollout.EventChangePromoted), string(rollout.EventChangeRetried),
	string(rollout.EventChangeSuperseded), string(rollout.EventChangeUndone), string(rollout.EventChangeCompleted),
	"release.yanked", "preview.done", "machine.enrolled", "machine.cloned", "account.tags_unreadable",
}, usualNotices...)

// storedWebhook keeps the whole address encrypted, like the secret.
type storedWebhook struct {
	protocol.Webhook
	SealedURL    []byte `json:"sealed_url"`
	SealedSecret []byte `json:"sealed_secret,omitempty"`
}

func (w *storedWebhook) purpose() string { return "webhook/" + w.UUID }

// Webhooks are the addresses that are told of events.
func (s *Session) Webhooks() Collection[protocol.Webhook, protocol.WebhookChange] {
	return collection[storedWebhook, protocol.Webhook, protocol.WebhookChange]{
		session: s,
		table:   func(s *model) *state.Table[storedWebhook] { return s.webhooks },
		fresh: func(c *txn, _ protocol.WebhookChange) storedWebhook {
			return storedWebhook{Webhook: protocol.Webhook{UUID: uuid.NewString(), CreatedAt: c.now}}
		},
		apply:    applyWebhook,
		view:     func(w *storedWebhook) protocol.Webhook { return w.Webhook },
		order:    func(a, b *storedWebhook) int { return a.CreatedAt.Compare(b.CreatedAt) },
		removing: func(c *txn, w *storedWebhook) error { return c.tx.DeleteDeliveries(w.UUID, math.MaxInt64) },
	}
}

func applyWebhook(c *txn, w *storedWebhook, edit protocol.WebhookChange) error {
	if w.SealedURL == nil && len(c.webhooks.Rows) >= maxWebhooks {
		return invalid("an account can have at most %d webhooks", maxWebhooks)
	}
	// The address comes back without its path, and sending that back must not cut it short.
	if edit.URL != nil && (w.SealedURL == nil || *edit.URL != w.URL) {
		origin, err := webhook.Origin(*edit.URL)
		if err = cmp.Or(inField("url", err), checkLength("url", *edit.URL, maxNoteBytes)); err != nil {
			return err
		}
		w.URL, w.SealedURL, w.LastError = origin, c.seal(w.purpose(), *edit.URL), ""
		w.UpdatedAt = c.now
	}
	if w.SealedURL == nil {
		return invalid("url is required")
	}
	if edit.Secret != nil {
		w.Signed, w.SealedSecret = *edit.Secret != "", c.seal(w.purpose(), *edit.Secret)
		w.UpdatedAt = c.now
	}
	assign(&w.Events, edit.Events)
	w.Events = sortedSet(w.Events)
	for _, event := range w.Events {
		if !slices.Contains(notices, event) {
			return invalid("events: %.80q is not one of %s", event, strings.Join(sortedSet(notices), ", "))
		}
	}
	return nil
}

// chatEscaper keeps a reason such as <!channel> from acting in a chat tool.
var chatEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// notify owes each interested webhook a notice. Sending is left to the background, so it delays nothing.
func (c *txn) notify(event protocol.Event) error {
	for _, w := range c.webhooks.Rows {
		if !slices.Contains(w.Events, event.Type) && (len(w.Events) > 0 || !slices.Contains(usualNotices, event.Type)) {
			continue
		}
		notice := protocol.Notice{Event: event, Account: c.settings.Get().Name}
		notice.Text = chatEscaper.Replace(event.Text)
		body, err := json.Marshal(notice)
		if err != nil {
			return err
		}
		if err := c.tx.AddDelivery(w.UUID, event.ID, body); err != nil {
			return err
		}
		c.background = true
	}
	return nil
}

// deliver makes one try at a delivery, unless another replica has claimed it.
func (a *account) deliver(ctx context.Context, d store.Delivery) error {
	var address, secret string
	err := a.write(ctx, systemActor, func(c *txn) error {
		claimed, err := c.tx.ClaimDelivery(d, c.now.Add(webhook.Timeout+5*time.Second))
		if err != nil || !claimed {
			return err
		}
		w := c.webhooks.Rows[d.Webhook]
		if address, err = c.unseal(w.purpose(), w.SealedURL); err != nil {
			return err
		}
		secret, err = c.unseal(w.purpose(), w.SealedSecret)
		return err
	})
	if err != nil || address == "" {
		return err
	}
	failure := a.plane.webhooks.Send(ctx, address, secret, fmt.Sprintf("%s-%d", d.Webhook, d.Event), d.Body)
	return a.write(ctx, systemActor, func(c *txn) error { return c.settleDelivery(d, failure) })
}

func (c *txn) settleDelivery(d store.Delivery, failure error) error {
	w, lastError := c.webhooks.Rows[d.Webhook], ""
	if w == nil {
		return nil
	}
	if failure != nil {
		lastError = failure.Error()
	}
	if lastError != w.LastError {
		c.webhooks.Edit(c, w, func(w *storedWebhook) { w.LastError = lastError })
	}
	switch {
	case failure == nil:
		c.background = true
		return c.tx.DeleteDeliveries(d.Webhook, d.Event)
	case d.Attempts+1 < maxDeliveryAttempts:
		return c.tx.PostponeDelivery(d, c.now.Add(min(time.Second<<min(d.Attempts, 10), maxDeliveryWait)))
	default:
		// Everything behind it goes too, or a dead receiver's queue would grow for ever.
		return cmp.Or(c.tx.DeleteDeliveries(d.Webhook, math.MaxInt64),
			c.log("webhook.gave_up", w.UUID, "The notices owed to %s were dropped after %d tries: %s", w.URL, maxDeliveryAttempts, lastError))
	}
}
