package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"holdfast/internal/web"
)

func uiCommand(s *session) *cobra.Command {
	var address netip.AddrPort
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the web page on this machine",
		Long: `Serve an overview, a page for each unit and the timeline, until it gets a signal. It acts with your kubeconfig.
It listens on loopback only, and prints an address with a token that lasts for this run.`,
		Example: "  holdfast ui\n  holdfast ui -n shop --listen 127.0.0.1:4000",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !address.Addr().IsLoopback() {
				return errors.New("--listen must be a loopback address, since the page has your rights; use a tunnel to reach it from elsewhere")
			}
			c, err := s.client()
			if err != nil {
				return err
			}
			ctx := command.Context()
			if err := c.Keep(ctx); err != nil {
				return err
			}
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			address = netip.AddrPortFrom(address.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
			token := rand.Text()
			server := &http.Server{Handler: web.Handler(c, address, token), ReadHeaderTimeout: 10 * time.Second}
			context.AfterFunc(ctx, func() { _ = server.Close() })
			say(s.Out, "http://%s/#token=%s", address, token)
			if err := server.Serve(listener); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	command.Flags().TextVar(&address, "listen", netip.MustParseAddrPort("127.0.0.1:0"), "the loopback `address`; the port 0 is any that is free")
	command.Flags().StringVarP(&s.namespace, "namespace", "n", "", "look only at this namespace")
	command.Flags().StringVar(&s.system, "system-namespace", defaultNamespace, "the reconciler's namespace")
	return command
}
