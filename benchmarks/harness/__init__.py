"""What every suite shares: engines in processes of their own, taking turns, comparing and reporting."""
