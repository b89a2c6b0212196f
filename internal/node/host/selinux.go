package host

import (
	"context"
	"strings"
)

func (h *Host) noteNew(name string) {
	// restorecon would read a name with a line break as two.
	if h.selinux() && !strings.Contains(name, "\n") {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.unlabelled = append(h.unlabelled, name+"\n"...)
	}
}

// Relabel gives the paths made since the last call the label that the SELinux policy has for their
// names. Until then they have their directory's. A replaced file has kept its own.
func (h *Host) Relabel(ctx context.Context) error {
	h.mu.Lock()
	names := h.unlabelled
	h.unlabelled = nil
	h.mu.Unlock()
	if names == nil {
		return nil
	}
	// No later pass would notice a wrong label, so a stopped one still does this.
	_, err := h.Run(context.WithoutCancel(ctx), Command{Args: []string{"restorecon", "-i", "-f", "-"}, Stdin: names})
	return err
}
