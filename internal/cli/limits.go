package cli

import (
	"github.com/spf13/cobra"

	"holdfast/internal/isolate"
)

func addLimitFlags(command *cobra.Command, limits *isolate.Limits) {
	command.Flags().DurationVar(&limits.Time, "render-timeout", isolate.DefaultLimits.Time, "how long one render may take")
	command.Flags().Uint64Var(&limits.Memory, "render-memory", isolate.DefaultLimits.Memory, "how many `MiB` one render may use")
}
